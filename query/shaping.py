"""Putting an answer's rows in order, with the empty periods if they are wanted."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from spystats.query.calendar import Calendar, Run, bucket_count
from spystats.query.description import Query, Value
from spystats.query.errors import QueryError
from spystats.query.lots import sorted_in_runs, take_in_lots

MAX_ROWS = 500_000


class Cell(NamedTuple):
    time: int
    """The bucket's start, or 0 without buckets."""
    group: tuple[Any, ...]
    """The dimensions, and then a distribution's total."""
    value: Any


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise QueryError(f"the answer has over {MAX_ROWS:,} rows; use top, longer periods or a shorter range")


def largest(cells: Iterable[Cell], top: int) -> list[Cell]:
    return [cell for _, period in groupby(_ranked(cells), itemgetter(0)) for cell in islice(period, top)]


def shape(
    query: Query,
    cells: list[Cell],
    calendar: Calendar | None,
    periods: Sequence[Run],
    empty: Mapping[str | None, int | None],
) -> list[dict[str, Value]]:
    """`periods` are those to fill, and `empty` gives the filling by key. Empties `cells`."""
    given = cells
    if query.distribution:
        # Without the noise that multiplying by a bin's width leaves.
        tidy = (lambda total: float(f"{total:.15g}")) if query.bin else float
        cells = [cell._replace(group=(*cell.group[:-1], _number(tidy(cell.group[-1])))) for cell in cells]
    if not cells and len(query.columns) == 1:
        cells = [Cell(0, (), None)]
    if periods:
        cells = _filled(query, cells, periods, empty)
    check_size(len(cells))
    cells = sorted(_by_group(cells), key=itemgetter(0)) if query.distribution else _ranked(cells)
    given.clear()
    columns, taken = query.columns, chain.from_iterable(take_in_lots(cells))
    if calendar is None:
        return [dict(zip(columns, (*group, _number(value)), strict=True)) for _, group, value in taken]
    local = cache(lambda time: calendar.local(time).isoformat())
    return [dict(zip(columns, (local(time), *group, _number(value)), strict=True)) for time, group, value in taken]


def _filled(
    query: Query, cells: list[Cell], periods: Sequence[Run], empty: Mapping[str | None, int | None]
) -> list[Cell]:
    groups = {cell.group for cell in cells} if query.by or query.distribution else {()}
    check_size(len(groups) * bucket_count(periods))
    present = {cell[:2] for cell in cells}
    key_at = query.by.index("key") if "key" in query.by else None
    return cells + [
        Cell(time, group, empty.get(None if key_at is None else group[key_at], 0))
        for group in groups
        for run in periods
        for time in range(*run)
        if (time, group) not in present
    ]


def _by_group(cells: Iterable[Cell]) -> list[Cell]:
    listed = list(cells)
    try:
        return sorted_in_runs(listed, key=itemgetter(1))
    except TypeError:  # NULL goes first, as in SQL
        return sorted_in_runs(listed, key=lambda cell: [(name is not None, name) for name in cell.group])


def _ranked(cells: Iterable[Cell]) -> list[Cell]:
    ranked = sorted_in_runs(_by_group(cells), lambda cell: float("inf") if cell.value is None else -cell.value)
    ranked.sort(key=itemgetter(0))
    return ranked


def _number(value: Any) -> int | float | None:
    if value is None:
        return None
    number = float(value)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
