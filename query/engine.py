"""Answering a question from one snapshot of the database."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import msgspec

from spystats.db import Database
from spystats.db.expressions import CHUNKS, COLUMNS, TAG, any_of, is_tag
from spystats.query.calendar import HOUR, Calendar, Run, zone
from spystats.query.description import Answer, Filter, KeyInfo, Query, Statement
from spystats.query.errors import QueryError, Unanswerable
from spystats.query.keys import matcher, resolve
from spystats.query.measures import check_aggregate, measures
from spystats.query.merging import Members, Merger, Observations
from spystats.query.plan import Coverage, ceil_to, floor_to, plan
from spystats.query.reader import TIMEOUT, Reader, reading
from spystats.query.shaping import MAX_ROWS, Cell, check_size, largest, shape
from spystats.query.slices import Slice
from spystats.query.sources import NUMBERS, SKETCHES, Source, bucket_start, sources, utc_text
from spystats.query.times import END_OF_TIME, age, instant
from spystats.sdk.errors import excerpt
from spystats.sdk.sketch import bucket_value

_MOST_DIMENSIONS = 16
_MOST_FILTERS = 100
_MOST_OVERALL = 500


async def run_query(
    database: Database,
    query: Query,
    *,
    aliases: Mapping[str, Sequence[str]] | None = None,
    now: float | None = None,
    timeout: float = TIMEOUT,
) -> Answer:
    """`aliases` are the tags that fill each column, as under [dimensions]; `timeout` bounds each statement."""
    question = _Question(query, aliases or {}, time.time() if now is None else now)
    async with reading(database, timeout) as reader:
        cells = await question.cells(reader)
    if query.explain:
        return Answer([], question.statements)
    return Answer(await asyncio.to_thread(question.rows, cells), question.statements)


class _Question:
    def __init__(self, query: Query, aliases: Mapping[str, Sequence[str]], now: float) -> None:
        _check(query)
        self.statements: list[Statement] = []
        self._asked = query
        self._query = _with_columns(query, {tag: column for column, tags in aliases.items() for tag in tags})
        self._now = now
        self._calendar = Calendar(query.every, query.tz, query.week_start) if query.every else None
        self._start = 0 if query.since is None else instant(query.since, now, zone(query.tz))
        self._stop = END_OF_TIME if query.until is None else instant(query.until, now, zone(query.tz))
        if self._start > self._stop:
            raise QueryError(f"since ({utc_text(self._start)}) is after until ({utc_text(self._stop)})")
        self._empty: dict[str | None, int | None] = {}
        self._reader: Reader

    async def cells(self, reader: Reader) -> list[Cell]:
        self._reader, query = reader, self._query
        keys = _filtered(await resolve(reader, query.keys, query.kind, query.missing_ok), query.where)
        where = [condition for condition in query.where if condition.name != "key"]
        member = None if query.distribution == "value" else query.distribution
        slices = [
            Slice(reader.sql, measure, names, 0, 0, None, query.by, where, member)
            for measure, names in measures(query, keys).items()
        ]
        for part in slices:
            self._empty |= dict.fromkeys([None, *part.keys.values()], 0 if member else part.measure.empty)
        await self._widen_into_archive(slices)
        # Past the last row the range may end anywhere, so it ends where the rollups do.
        start, stop = max(self._start, floor_to(reader.extent[0], 24 * HOUR)), min(self._stop, reader.extent[1])
        stop = max(stop, min(self._stop, reader.horizon, ceil_to(stop, 24 * HOUR)))
        if start >= stop:
            return []
        coverage = await reader.coverage(start, stop)
        slices = [replace(part, start=start, stop=stop) for part in slices]
        top = query.top
        if top and query.overall and self._calendar:
            slices, top = await self._only_top_groups(slices, coverage, top), None
        runs = self._calendar.runs(start, stop) if self._calendar else None
        cells: list[Cell] = []
        for part in slices:
            found = await self._read(replace(part, runs=runs), coverage, top, run=not query.explain)
            cells += _named(found, part)
        return cells

    def rows(self, cells: list[Cell]) -> list[dict[str, Any]]:
        self._refuse_misspelt_columns(cells)
        if self._query.top and not (self._query.overall and self._calendar):
            cells = largest(cells, self._query.top)
        periods: list[Run] = []
        if self._query.fill and self._calendar:
            times = [cell.time for cell in cells]
            start = min(times, default=self._stop) if self._query.since is None else self._start
            stop = max([int(self._now), *times]) + 1 if self._query.until is None else self._stop
            periods = self._calendar.runs(start, stop)
        return shape(self._asked, cells, self._calendar, periods, self._empty)

    async def _only_top_groups(self, slices: Sequence[Slice], coverage: Coverage, top: int) -> list[Slice]:
        ranked = [await self._read(part, coverage, top) for part in slices]
        best = {cell.group for cell in largest([cell for cells in ranked for cell in cells], top)}
        return [
            replace(part, only_groups=[cell.group for cell in cells if cell.group in best])
            for part, cells in zip(slices, ranked, strict=True)
        ]

    async def _read(self, part: Slice, coverage: Coverage, top: int | None, run: bool = True) -> list[Cell]:
        family = NUMBERS if part.measure.reads == "rows" else SKETCHES
        columns = part.columns if family is NUMBERS else part.columns - {"value_count"}
        rollup = family.rollup_with(columns)
        chosen = plan(part.start, part.stop, part.runs, coverage if rollup else Coverage())
        read = sources(family, rollup, chosen, self._reader.archived_until)
        for source in [source for source in read if source.table is family.archive]:
            lacking = columns - family.archive.columns.keys()
            await self._refuse_if_expired(part, source, lacking)
            if lacking:
                read.remove(source)
        if family is SKETCHES:
            return await self._merge(part, read, run)
        select = part.select(read, top, self._query.bin, MAX_ROWS + 1)
        self.statements.append(Statement("; ".join(map(str, read)), select))
        rows = await self._reader.fetch(select) if run else ()
        check_size(len(rows))
        if part.runs:
            return [Cell(row[0], row[1:-1], row[-1]) for row in rows]
        return [Cell(0, row[:-1], row[-1]) for row in rows]

    async def _merge(self, part: Slice, read: Sequence[Source], run: bool) -> list[Cell]:
        names = [*part.by, *filter(None, [part.member])]
        identities = [part.term(name) if name in CHUNKS else part.sql.identity(part.term(name)) for name in names]
        timed = bool(part.runs)
        merger = Merger(lambda row: (row[0], row[1 + len(names) : -1]), lambda _: part.measure.reads == "members")
        for source in read:
            bucket = part.group_terms(source.table)[0] if timed else "0"
            columns = ", ".join([bucket, *map(part.term, names), *identities])
            self.statements.append(Statement(str(source), f"SELECT {columns}, sketch {part.rows_of(source)}"))
            if run:
                await merger.read(self._reader.fetch, columns, source, part.rows_of)
                check_size(len(merger.groups))

        def cells() -> list[Cell]:
            found = [
                cell
                for group in merger.groups.values()
                for cell in self._from_sketch(part, group.shown[0], group.shown[1 : 1 + len(names)], group.merged)
            ]
            if not part.member:
                return found
            totals = Counter((cell.time, (*cell.group[:-1], self._binned(cell.value))) for cell in found)
            return [Cell(time, group, members) for (time, group), members in totals.items()]

        return await asyncio.to_thread(cells)

    def _from_sketch(
        self, part: Slice, time: int, group: tuple[Any, ...], merged: Observations | Members
    ) -> Iterator[Cell]:
        if isinstance(merged, Members):
            yield Cell(time, group, merged.count())
        elif part.measure.function == "percentile":
            yield Cell(time, group, merged.sketch.quantiles([part.measure.fraction])[0])
        else:
            sketch, weights = merged.sketch, Counter[float]()
            for bucket, weight in sketch.buckets.items():
                weights[self._binned(min(max(bucket_value(bucket), sketch.min), sketch.max))] += weight  # type: ignore[assignment]
            yield from (Cell(time, (*group, value), weight) for value, weight in weights.items())

    def _binned(self, value: float) -> float:
        width = self._query.bin
        return math.floor(value / width + 1e-9) * width if width else value

    async def _widen_into_archive(self, slices: Sequence[Slice]) -> None:
        """An age such as "90d" seldom falls on the hour, and the archive has nothing finer."""
        reader, archive = self._reader, NUMBERS.archive
        for written, end in ((self._query.since, "_start"), (self._query.until, "_stop")):
            edge = getattr(self, end)
            if age(written) is None or edge >= reader.archived_until:
                continue
            for part in slices:
                table = archive if part.measure.reads == "rows" else SKETCHES.archive
                hour = Source(table, [(floor_to(edge, HOUR), edge)]).where(reader.sql, part.keys)
                if await reader.fetch(f"SELECT 1 FROM {table.name} WHERE {hour} AND last_time >= {edge} LIMIT 1"):
                    setattr(self, end, floor_to(edge, HOUR))

    async def _refuse_if_expired(self, part: Slice, source: Source, lacking: set[str]) -> None:
        """Raw rows that the answer needs may have been folded into the archive."""
        wider = Source(source.table, [(floor_to(start, HOUR), stop) for start, stop in source.spans])
        conditions = [wider.where(part.sql, part.keys), *part.filters(source.table), f"last_time >= {part.start}"]
        if not lacking:
            split = [f"unix_time < {part.start}", f"last_time >= {part.stop}"]
            if part.runs:
                split.append(f"{bucket_start('unix_time', part.runs)} <> {bucket_start('last_time', part.runs)}")
            conditions.append(any_of(split))
        expired = f"SELECT MAX(last_time) FROM {source.table.name} WHERE {' AND '.join(conditions)}"
        [(latest,)] = await self._reader.fetch(expired)
        if latest is None:
            return
        if lacking:
            kept = "single values" if "numeric_value" in lacking else " or ".join(sorted(lacking))
            reason = f"the archive keeps no {kept}"
        else:
            reason = "the archive has only whole hours of UTC, which this range or its buckets would split"
        raise Unanswerable(
            f"raw rows that this needs have expired, and {reason}; ask since {utc_text(floor_to(latest, HOUR) + HOUR)}"
        )

    def _refuse_misspelt_columns(self, cells: Sequence[Cell]) -> None:
        """Any name may be a tag's, but one that found nothing and is nearly a column's is a slip."""
        query = self._query
        nothing = not any(cell.value for cell in cells)
        suspects = [name for at, name in enumerate(query.by) if all(cell.group[at] is None for cell in cells)]
        if nothing:
            suspects += [condition.name for condition in query.where] + [query.distribution or ""]
            suspects += [(query.agg or "").partition(":")[2]]
        for name in suspects:
            if is_tag(name) and (near := get_close_matches(name.lower(), [*COLUMNS, "label"], 1, 0.75)):
                if query.missing_ok or name.startswith(TAG):
                    continue
                raise QueryError(f'no row has a tag {excerpt(name)}; did you mean "{near[0]}"? If not, say {TAG}{name}')


def _check(query: Query) -> None:
    check_aggregate(query.agg)
    zone(query.tz)
    if len(query.by) > _MOST_DIMENSIONS or len(query.where) > _MOST_FILTERS:
        raise QueryError(f"a query may group by {_MOST_DIMENSIONS} names and have {_MOST_FILTERS} filters at most")
    for name, times in Counter(query.columns).items():
        if times > 1:
            raise QueryError(f"the answer would have two columns called {excerpt(name)}; a tag can be {TAG}{name}")
    for condition in query.where:
        if len(condition.patterns) > _MOST_FILTERS:
            raise QueryError(f"a filter may have {_MOST_FILTERS} patterns at most")
        for value in condition.values if condition.name in CHUNKS else ():
            if value and not all(
                item.strip().lstrip("+-").isdecimal() or item.lower() == "null" or "*" in item
                for item in value.split(",")
            ):
                raise QueryError(f"{condition.name} is a whole number, not {excerpt(value)}")
    needs = {
        "top needs by, to say what is ranked": query.top and not query.by,
        "top can't be used with distribution": query.top and query.distribution,
        "overall needs top": query.overall and not query.top,
        f"with overall, top is {_MOST_OVERALL} at most": query.overall and (query.top or 0) > _MOST_OVERALL,
        "fill needs every": query.fill and not query.every,
        "bin needs distribution": query.bin and not query.distribution,
        "a distribution of values takes no agg": query.distribution == "value" and query.agg,
    }
    for problem in (problem for problem, found in needs.items() if found):
        raise QueryError(problem)


def _with_columns(query: Query, columns: Mapping[str, str]) -> Query:
    """A tag that fills a column is stored, and so looked up, there."""
    columns = {"stat_key": "key", **columns}
    function, colon, counted = (query.agg or "").partition(":")
    return msgspec.structs.replace(
        query,
        by=tuple(columns.get(name, name) for name in query.by),
        where=tuple(msgspec.structs.replace(one, name=columns.get(one.name, one.name)) for one in query.where),
        agg=query.agg and function + colon + columns.get(counted, counted),
        distribution=columns.get(query.distribution or "", query.distribution),
    )


def _filtered(keys: list[KeyInfo], where: Sequence[Filter]) -> list[KeyInfo]:
    for condition in where:
        if condition.name == "key":
            fits = matcher(condition.patterns, "*")
            keys = [key for key in keys if (key.key in condition.values or fits(key.key)) != condition.negate]
    return keys


def _named(cells: list[Cell], part: Slice) -> list[Cell]:
    """Keys go by their full names."""
    if "key" not in part.by:
        return cells
    at = part.by.index("key")
    return [
        cell._replace(group=(*cell.group[:at], part.keys.get(cell.group[at], cell.group[at]), *cell.group[at + 1 :]))
        for cell in cells
    ]
