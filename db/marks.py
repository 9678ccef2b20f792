"""Marks say that an hour's rollups are out of date. Writers only ever add them, so they never collide."""

import os
from collections.abc import Collection, Mapping

import msgspec

from spystats.db.database import Session
from spystats.db.rollup_tables import MARKS

MOST_KEYS = 100
"""A mark that would name more stands for all keys."""


async def mark_hours(session: Session, hours: Mapping[int, Collection[str] | None]) -> None:
    """Call it in the transaction that changes the rows, with each hour's `stat_key`s, or None for all."""
    rows = [
        (hour, os.urandom(16).hex(), _listed(keys) if keys and len(keys) <= MOST_KEYS else None)
        for hour, keys in hours.items()
    ]
    await session.insert(MARKS.name, list(MARKS.columns), rows)


def _listed(keys: Collection[str]) -> str:
    return msgspec.json.encode(sorted(keys)).decode()
