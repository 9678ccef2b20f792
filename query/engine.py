"""Answering a question from one snapshot of the database."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from spystats.db import Database
from spystats.db.dialect import MYSQL
from spystats.db.expressions import TAG
from spystats.db.tables import COLLATION
from spystats.query.archive import refuse_if_expired, usable_edge
from spystats.query.calendar import DAY, Calendar, Run, zone
from spystats.query.checks import check, near_columns, with_columns
from spystats.query.description import Answer, Filter, KeyInfo, Query, Statement
from spystats.query.errors import QueryError
from spystats.query.keys import has_rows, matcher, resolve, stored_as
from spystats.query.measures import measures
from spystats.query.plan import Coverage, ceil_to, floor_to, plan
from spystats.query.reader import TIMEOUT, Reader, reading
from spystats.query.shaping import MAX_ROWS, Cell, check_size, largest, shape
from spystats.query.sketches import merge_sketches, sketch_statements
from spystats.query.slices import Slice
from spystats.query.sources import BY_CHUNK, NUMBERS, SKETCHES, Source, sources, utc_text
from spystats.query.times import END_OF_TIME, instant
from spystats.sdk.errors import excerpt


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
        check(query)
        self.statements: list[Statement] = []
        self._asked = query
        self._query = with_columns(query, {tag: column for column, tags in aliases.items() for tag in tags})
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
        if keys and not query.missing_ok:
            await self._refuse_misspelt_columns(keys)
        where = [condition for condition in query.where if condition.name != "key"]
        member = None if query.distribution == "value" else query.distribution
        slices = [
            Slice(reader.sql, measure, names, 0, 0, None, query.by, where, member)
            for measure, names in measures(query, keys).items()
        ]
        for part in slices:
            self._empty |= dict.fromkeys([None, *part.keys.values()], 0 if member else part.measure.empty)
        self._start = await usable_edge(reader, self._start, query.since, slices)
        self._stop = await usable_edge(reader, self._stop, query.until, slices)
        # Past the last row the range may end anywhere, so it ends where the rollups do.
        start, stop = max(self._start, floor_to(reader.extent[0], DAY)), min(self._stop, reader.extent[1])
        stop = max(stop, min(self._stop, reader.horizon, ceil_to(stop, DAY)))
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
        family = part.family
        columns = part.columns if family is NUMBERS else part.columns - {"value_count"}
        rollup = family.rollup_with(columns)
        if rollup is None and family is NUMBERS and self._reader.version >= 2 and part.leaves_out_null("chunk_x"):
            rollup = BY_CHUNK if columns <= BY_CHUNK.daily.columns.keys() else None
            coverage = coverage._replace(days_from=self._reader.archived_until)
        chosen = plan(part.start, part.stop, part.runs, coverage if rollup else Coverage())
        read = sources(family, rollup, chosen, self._reader.archived_until)
        for source in [source for source in read if source.table is family.archive]:
            lacking = columns - family.archive.columns.keys()
            await refuse_if_expired(self._reader, part, source, lacking)
            if lacking:
                read.remove(source)
        if family is SKETCHES:
            self.statements += sketch_statements(part, read)
            return await merge_sketches(self._reader, part, read, self._query.bin) if run else []
        if top and (days := part.days_to_rank(read)):
            part = replace(part, rows_are_groups=await self._all_differ(part, days))
        select = part.select(read, top, self._query.bin, MAX_ROWS + 1)
        self.statements.append(Statement("; ".join(map(str, read)), select))
        rows = await self._reader.fetch(select) if run else ()
        check_size(len(rows))
        if part.runs:
            cells = (Cell(row[0], row[1:-1], row[-1]) for row in rows)
        else:
            cells = (Cell(0, row[:-1], row[-1]) for row in rows)
        return await asyncio.to_thread(list, cells)

    async def _all_differ(self, part: Slice, days: Source) -> bool:
        """A rollup keeps apart all text that differs, and a collation may take some of it as equal."""
        if part.sql.dialect is not MYSQL:
            return True
        padded = " OR ".join(f"LENGTH(RTRIM({name})) < LENGTH({name})" for name in ("uuid", "stat_key"))
        return part.sql.collation == COLLATION and not await self._reader.fetch(
            f"SELECT 1 {part.rows_of(days)} AND ({padded}) LIMIT 1"
        )

    async def _refuse_misspelt_columns(self, keys: Sequence[KeyInfo]) -> None:
        """Any name may be a tag's, but one that no row has and that is nearly a column's is a slip."""
        for name, column in near_columns(self._query).items():
            tagged = f"{self._reader.sql.dimension(name)} IS NOT NULL"
            if not await has_rows(self._reader, [stored_as(key)[0] for key in keys], tagged):
                raise QueryError(f'no row has a tag {excerpt(name)}; did you mean "{column}"? If not, say {TAG}{name}')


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
