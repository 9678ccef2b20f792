"""Building the rollups.

One rule keeps answers right at every moment: an hour before the horizon either has a mark, and is read raw, or its
hourly and daily rows are up to date. So all work is first announced by marks, which go once it is done.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from spystats.db import Session
from spystats.db.marks import mark_hours
from spystats.db.rollup_tables import ARCHIVE, DAILY_CHUNKS, HOURLY_LABELS, HOURLY_UUIDS
from spystats.db.tables import STATS, Table
from spystats.query.calendar import DAY, HOUR
from spystats.query.keeper import Keeper
from spystats.query.plan import Span, ceil_to, floor_to
from spystats.query.reduction import Piece
from spystats.query.sources import NUMBERS, SKETCHES, unseen_rows

Progress = Callable[[int, int], None]
"""Told how many hours are done, and of how many."""

Keys = set[str] | None
"""None stands for all."""

ROWS_PER_TURN = 40_000

_HOURS_PER_TURN = 500
_MARKS_PER_ROUND = 20_000
_MOST_NAMED_KEYS = 1_000
_MOST_OPEN_IDS = 10_000_000
"""Keeps the first pass over a huge table from counting all of it."""


class _Step(NamedTuple):
    origins: Mapping[Table, Sequence[Table]]
    """The tables to build, each with those that it is built from."""
    sized_by: Sequence[Table]


_ROLLUPS = [(family, *rollup) for family in (NUMBERS, SKETCHES) for rollup in family.rollups]
_HOURS = _Step({hourly: [family.raw, family.archive] for family, hourly, _ in _ROLLUPS if hourly}, [STATS])
_DAYS = _Step({daily: [hourly] for _, hourly, daily in _ROLLUPS if hourly}, [HOURLY_LABELS, HOURLY_UUIDS])
_CHUNKS = _Step({DAILY_CHUNKS: [STATS]}, [STATS])


async def mark_late_rows(keeper: Keeper, next_horizon: int) -> None:
    """Other writers leave no marks, but their new rows have new ids."""
    [(horizon, seen, newest)] = await keeper.fetch(
        "SELECT horizon, seen_id, (SELECT COALESCE(MAX(id), 0) FROM spy_stats) FROM spy_upkeep"
    )
    if newest == seen:
        return
    # Ids don't commit in order, so they count as seen only if no open transaction has an old row among them.
    open_rows = unseen_rows(keeper.sql, max(seen, newest - _MOST_OPEN_IDS), max(horizon, next_horizon))
    count = f"SELECT COUNT(*) {open_rows} AND id <= {newest}"
    is_whole = await keeper.fetch(count) == await keeper.fetch_uncommitted(count)
    hours: dict[int, set[str]] = defaultdict(set)
    if horizon:
        late = f"{unseen_rows(keeper.sql, seen, horizon)} AND id <= {newest}"
        for hour, key in await keeper.fetch(f"SELECT DISTINCT {keeper.sql.hour(STATS)}, stat_key {late}"):
            hours[int(hour)].add(key)

    async def note(session: Session) -> None:
        await mark_hours(session, hours)
        if is_whole:
            await session.execute(f"UPDATE spy_upkeep SET seen_id = {newest} WHERE id = 1")

    await keeper.in_turn(note)


async def advance(keeper: Keeper, horizon: int) -> None:
    """Move the horizon forward, marking the hours that it passes."""

    async def move(hours: Sequence[int], to: int, session: Session) -> None:
        [(before,)] = await session.fetch("SELECT horizon FROM spy_upkeep")
        if await session.execute(f"UPDATE spy_upkeep SET horizon = {to} WHERE id = 1 AND horizon < {to}"):
            # A day that is now over gets its chunks, even if its last hours have no rows.
            closed = [ceil_to(before, DAY) - HOUR] if before < ceil_to(before, DAY) <= to else []
            await mark_hours(session, dict.fromkeys([*hours, *closed]))

    if (start := await keeper.horizon()) >= horizon:
        return
    hours: list[int] = []
    async for hour in keeper.hours_with_rows(STATS, start, horizon):
        hours.append(hour)
        if len(hours) == _HOURS_PER_TURN:
            await keeper.in_turn(partial(move, hours, hour + HOUR))
            hours = []
    await keeper.in_turn(partial(move, hours, horizon))


async def mark_range(keeper: Keeper, span: Span) -> None:
    """Have every hour that overlaps a range built again."""
    start, stop = floor_to(span[0], HOUR), min(ceil_to(span[1], HOUR), await keeper.horizon())
    tables = (STATS, ARCHIVE, HOURLY_LABELS)
    hours = sorted({hour for table in tables async for hour in keeper.hours_with_rows(table, start, stop)})
    for first in range(0, len(hours), _HOURS_PER_TURN):
        await keeper.in_turn(partial(mark_hours, hours=dict.fromkeys(hours[first : first + _HOURS_PER_TURN])))


async def build(keeper: Keeper, progress: Progress | None = None) -> int:
    """Rebuild the marked hours, newest day first. Returns how many there were."""
    horizon = await keeper.horizon()
    marked = await keeper.fetch(f"SELECT DISTINCT unix_time FROM spy_marks WHERE unix_time < {horizon}")
    days: dict[int, int] = defaultdict(int)
    for (hour,) in marked:
        days[floor_to(hour, DAY)] += 1
    done = 0
    for day in sorted(days, reverse=True):
        if progress:
            progress(done, len(marked))
        while await _build_day(keeper, day, min(day + DAY, horizon)) == _MARKS_PER_ROUND:
            pass
        done += days[day]
    if progress and done:
        progress(done, done)
    return done


async def _build_day(keeper: Keeper, day: int, stop: int) -> int:
    """Returns how many marks it cleared."""
    # Marks are read before rows, so the rows behind each are seen. A later mark stays.
    marks = await keeper.fetch(
        f"SELECT unix_time, mark_id, stat_keys FROM spy_marks WHERE unix_time >= {day} AND unix_time < {stop}"
        f" ORDER BY unix_time LIMIT {_MARKS_PER_ROUND}"
    )
    if not marks:
        return 0
    by_hour = defaultdict(list)
    for hour, mark, keys in marks:
        by_hour[hour].append((mark, keys))
    for hour, its_marks in by_hour.items():
        await _rebuild(keeper, _HOURS, (hour, hour + HOUR), _union(keys for _, keys in its_marks))
    changed = _union(keys for _, _, keys in marks)
    await _rebuild(keeper, _DAYS, (day, day + DAY), changed)
    if await keeper.horizon() >= day + DAY:
        await _rebuild(keeper, _CHUNKS, (day, day + DAY), changed)

    async def clear(session: Session) -> None:
        for hour, its_marks in by_hour.items():
            await session.fetch_in(f"DELETE FROM spy_marks WHERE unix_time = {hour} AND mark_id", dict(its_marks))

    await keeper.in_turn(clear)
    return len(marks)


def _union(listed: Iterable[str | None]) -> Keys:
    keys: set[str] = set()
    for some in set(listed):
        if some is None or len(keys) > _MOST_NAMED_KEYS:
            return None
        keys.update(msgspec.json.decode(some))
    return keys


async def _rebuild(keeper: Keeper, step: _Step, span: Span, keys: Keys) -> None:
    for piece in await _pieces(keeper, step.sized_by, span, keys):
        await keeper.in_turn(partial(keeper.reducer.rebuild, origins=step.origins, span=span, piece=piece))


async def _pieces(keeper: Keeper, tables: Collection[Table], span: Span, keys: Keys) -> list[Piece]:
    """Divide the keys into ranges of a modest number of rows."""
    sql = keeper.sql
    wanted = "1 = 1" if keys is None else sql.among("stat_key", sorted(keys))
    counts = " UNION ALL ".join(
        f"SELECT stat_key, COUNT(*) AS found FROM {table.name} WHERE {sql.during(table, *span)} AND {wanted}"
        " GROUP BY stat_key"
        for table in tables
    )
    pieces, lower, held, found = [], wanted, 0, list[str]()
    for key, rows in await keeper.fetch(f"SELECT stat_key, SUM(found) FROM ({counts}) AS c GROUP BY 1 ORDER BY 1"):
        if held and held + rows > ROWS_PER_TURN:
            pieces.append(Piece(f"{lower} AND stat_key < {sql.text(key)}", found))
            lower, held, found = f"{wanted} AND stat_key >= {sql.text(key)}", 0, []
        held += rows
        found.append(key)
    return [*pieces, Piece(lower, found)]
