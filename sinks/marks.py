"""Telling the rollups which hours a batch touches."""

from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter

from spystats.db import Session
from spystats.db.marks import mark_hours
from spystats.sdk import Batch, Row

_time_key_kind = itemgetter(*map(Row._fields.index, ("stat_time", "stat_key", "kind")))


async def mark_written(session: Session, batch: Batch, rows: Sequence[Row]) -> None:
    """Called in the transaction that inserts the rows."""
    keys: dict[int, set[str]] = defaultdict(set)
    unnamed: dict[int, None] = {}
    for time, key, kind in set(map(_time_key_kind, rows)):
        hour = int(time.timestamp()) // 3600 * 3600
        keys[hour].add(key)
        if kind == "observe":
            keys[hour].add(key.rpartition(":")[0])
            if "~" in key:  # shortened, so it doesn't tell the key of its sketch
                unnamed[hour] = None
    await mark_hours(session, {**keys, **unnamed})
