"""Telling the rollups which hours a batch touches."""

from collections import defaultdict
from collections.abc import Sequence

from spystats.db import Session
from spystats.db.marks import MOST_KEYS, mark_hours
from spystats.sdk.entries import EntryColumns
from spystats.sdk.keys import part_keys


async def mark_written(session: Session, entries: EntryColumns, keys: Sequence[str]) -> None:
    """Called in the transaction that inserts the rows, with each entry's `stat_key`."""
    hours = {time: time // 3600 * 3600 for time in set(entries.times)}
    touched: dict[int, set[str]] = defaultdict(set)
    if len(set(hours.values())) == 1 and len(set(keys)) > MOST_KEYS:
        return await mark_hours(session, dict.fromkeys(hours.values()))
    for hour, key, kind in set(zip(map(hours.__getitem__, entries.times), keys, entries.kinds, strict=True)):
        touched[hour].add(key)
        if kind == "observe":
            touched[hour].update(part_keys(key))
    await mark_hours(session, touched)
