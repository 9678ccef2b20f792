"""Reducing rows to coarser ones: raw rows to hours or to the archive, and hours to days."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from operator import itemgetter
from typing import NamedTuple

from spystats.db import Session
from spystats.db.dialect import MYSQL
from spystats.db.expressions import Expressions
from spystats.db.rollup_tables import ARCHIVE, DAILY_CHUNKS
from spystats.db.tables import COLLATION, STATS, Table
from spystats.query.merging import Merger
from spystats.query.plan import Span
from spystats.query.sources import MERGES, Source, dimensions, partial

# A source row's id names the row that it goes into. The archive's are negated, so as not to meet the raw ones.
_ROW_NAMES = {STATS: "MIN(id)", ARCHIVE: "-MAX(id)"}
_MOST_NAMED = 1_000


class Piece(NamedTuple):
    """The keys to rebuild in one transaction."""

    condition: str
    found: Sequence[str]
    """Those of them that have rows."""


@dataclass(frozen=True)
class Reducer:
    sql: Expressions
    in_one_statement: bool
    """Whether INSERT … SELECT may be used."""

    async def rebuild(
        self, session: Session, origins: Mapping[Table, Sequence[Table]], span: Span, piece: Piece
    ) -> None:
        """Replace one period's rows, for some keys, in each table from its origins."""
        # Most of the tables have nothing in most periods, and one look saves a statement or two for each.
        tables = list({*origins, *chain.from_iterable(origins.values())})
        looks = (f"EXISTS (SELECT 1 FROM {table.name} WHERE {self.sql.during(table, *span)})" for table in tables)
        [have_rows] = await session.fetch(f"SELECT {', '.join(looks)}")
        filled = set(compress(tables, have_rows))
        for target, its_origins in origins.items():
            if target in filled:
                await session.execute(f"DELETE FROM {target.name} WHERE unix_time = {span[0]} AND {piece.condition}")
            if with_rows := [origin for origin in its_origins if origin in filled]:
                await self._fill(session, target, with_rows, span, piece)

    async def _fill(self, session: Session, target: Table, origins: Sequence[Table], span: Span, piece: Piece) -> None:
        keys = piece.condition
        if target is DAILY_CHUNKS:
            # With the keys named, an index finds their day of raw rows without reading all the others'.
            named = self.sql.among("stat_key", piece.found) if len(piece.found) <= _MOST_NAMED else keys
            keys = f"{named} AND chunk_x IS NOT NULL"

        def rows_of(source: Source) -> str:
            [during] = source.spans
            return f"FROM {source.table.name} WHERE {self.sql.during(source.table, *during)} AND {keys}"

        if "sketch" not in target.columns:
            for origin in origins:
                own = {"unix_time": str(span[0]), "n": _ROW_NAMES.get(origin, "MIN(n)")}
                await self._insert_numbers(session, target, origin, own, rows_of(Source(origin, [span])))
            return
        series = ["stat_key", *dimensions(target)]
        merger = _merger(len(series))
        for origin in origins:
            columns = ", ".join([*series, _holds_members(self.sql, origin)])
            await merger.read(session.fetch, columns, Source(origin, [span]), rows_of)
        sketches = [(*one, piece) for one, pieces in await merger.encoded(session.statement_limit) for piece in pieces]
        rows = [(span[0], n, *row) for n, row in enumerate(sketches)]
        await session.insert(target.name, ["unix_time", "n", *series, "sketch"], rows)

    async def archive(self, session: Session, target: Table, origin: Table, ids: Sequence[int]) -> None:
        """Add some raw rows of one hour to the archive."""
        time = self.sql.unix_time(origin)
        rows_of = f"FROM {origin.name} WHERE id IN ({','.join(map(str, ids))})"
        if "sketch" not in target.columns:
            own = {"unix_time": f"MIN({time})", "last_time": f"MAX({time})"}
            await self._insert_numbers(session, target, origin, own, rows_of)
            return
        series = ["stat_key", *dimensions(target)]
        columns = ", ".join([*series, _holds_members(self.sql, origin), time])
        found = await session.fetch(f"SELECT {columns}, sketch {rows_of}")
        merger = _merger(len(series))
        await merger.add(found)
        by_time = sorted(found, key=itemgetter(-2))
        first, last = ({row[: len(series)]: row[-2] for row in rows} for rows in (by_time[::-1], by_time))
        merged = await merger.encoded(session.statement_limit)
        rows = [(first[one], last[one], *one, piece) for one, pieces in merged for piece in pieces]
        await session.insert(target.name, ["unix_time", "last_time", *series, "sketch"], rows)

    async def _insert_numbers(
        self, session: Session, target: Table, origin: Table, own: dict[str, str], rows_of: str
    ) -> None:
        series = ["stat_key", *dimensions(target)]
        values = {name: name for name in series} | own
        values |= {name: partial(self.sql, origin, name) for name in MERGES if name in target.columns}
        # In the order of the table's index, which then fills its pages.
        order = f"1, {list(values).index('n' if 'n' in values else 'unix_time') + 1}"
        groups = ", ".join(self.sql.group_exactly(series))
        # Sorting beats a temporary table that spills to disk, but compares only the start of a long text.
        hint = "SQL_BIG_RESULT " if self.sql.dialect is MYSQL and "string_value" not in series else ""
        select = f"SELECT {hint}{', '.join(values.values())} {rows_of} GROUP BY {groups} ORDER BY {order}"
        if self.in_one_statement:
            await session.execute(f"INSERT INTO {target.name} ({', '.join(values)}) {select}")
        else:
            await session.insert(target.name, list(values), await session.fetch(select))


def _merger(series_width: int) -> Merger:
    """For rows that start with the series and then `_holds_members`."""
    return Merger(lambda row: row[:series_width], lambda row: row[series_width])


def _holds_members(sql: Expressions, table: Table) -> str:
    key = f"{table.name}.stat_key"
    key = f"CONVERT({key} USING utf8mb4) COLLATE {COLLATION}" if sql.collation != COLLATION else key
    return f"(SELECT kind = 'distinct' FROM spy_keys WHERE spy_keys.stat_key = {key})"
