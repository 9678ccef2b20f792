"""Expiring old rows, a few at a time."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from spystats.db import Session
from spystats.db.erase import delete_ids
from spystats.db.marks import mark_hours
from spystats.db.tables import Table
from spystats.query.calendar import DAY, HOUR
from spystats.query.keeper import STATEMENT_SECONDS, Keeper
from spystats.query.keys import all_keys, matcher, stored_as
from spystats.query.plan import floor_to
from spystats.query.reader import reading
from spystats.query.settings import RetentionRule
from spystats.query.sources import NUMBERS, SKETCHES, dimensions

ROWS_PER_DELETE = 2_000

_KEYS_AT_ONCE = 500
_IDS_AT_ONCE = 100_000


async def expire(keeper: Keeper, rules: Sequence[RetentionRule], now: float) -> int:
    """Returns how many rows left `spy_stats`. Hours that leave the archive are marked, which empties their rollups."""
    async with reading(keeper.database, STATEMENT_SECONDS) as reader:
        keys, horizon = await all_keys(reader), reader.horizon
    matchers = [(rule, matcher(rule.keys)) for rule in rules]
    governed: dict[RetentionRule, list[str]] = defaultdict(list)
    for key in keys:
        if rule := next((rule for rule, fits in matchers if fits(key.key)), None):
            governed[rule] += {key.stat_key, *stored_as(key)}
    work = [
        (rule, family, stored[first : first + _KEYS_AT_ONCE])
        for rule, stored in governed.items()
        for first in range(0, len(stored), _KEYS_AT_ONCE)
        for family in (NUMBERS, SKETCHES)
    ]
    expired = 0
    for rule, family, some in work:
        if rule.raw:
            cutoff = min(floor_to(now - rule.raw, HOUR), horizon)
            removed = await _remove(keeper, family.raw, family.archive, some, cutoff)
            expired += removed if family is NUMBERS else 0
    # Last, since the marks that this leaves would hold raw rows back.
    for rule, family, some in work:
        if rule.rollups:
            await _remove(keeper, family.archive, None, some, floor_to(now - rule.rollups, DAY))
    return expired


async def _remove(keeper: Keeper, table: Table, archive: Table | None, keys: Sequence[str], cutoff: int) -> int:
    """Move some keys' old rows to `archive`, or else drop them."""
    sql, removed = keeper.sql, 0
    mine = sql.exactly_among("stat_key", keys)

    async def remove(hour: int, ids: Sequence[int], session: Session) -> int:
        # Another agent may have taken some since they were listed.
        ids = [id_ for (id_,) in await session.fetch_in(f"SELECT id FROM {table.name} WHERE id", ids, f" AND {old}")]
        if ids and archive:
            await keeper.reducer.archive(session, archive, table, ids)
        elif ids:
            await mark_hours(session, {hour: keys})
        await delete_ids(session, table, ids)
        return len(ids)

    hours = f"SELECT DISTINCT {sql.hour(table)} FROM {table.name} WHERE {mine} AND {sql.during(table, 0, cutoff)}"
    for hour in sorted(int(hour) for (hour,) in await keeper.fetch(hours)):
        if archive and await keeper.fetch(f"SELECT 1 FROM spy_marks WHERE unix_time = {hour} LIMIT 1"):
            continue  # not rolled up yet
        old = f"{mine} AND {sql.during(table, hour, hour + HOUR)}"
        # In order of series, so that each delete's rows fold into few.
        order = ", ".join(["stat_key", *dimensions(archive or table)])
        while True:
            found = await keeper.fetch(f"SELECT id FROM {table.name} WHERE {old} ORDER BY {order} LIMIT {_IDS_AT_ONCE}")
            for first in range(0, len(found), ROWS_PER_DELETE):
                ids = [id_ for (id_,) in found[first : first + ROWS_PER_DELETE]]
                removed += await keeper.in_turn(partial(remove, hour, ids))
            if len(found) < _IDS_AT_ONCE:
                break
    return removed
