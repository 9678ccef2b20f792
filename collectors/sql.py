import asyncio
import math
from datetime import date, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from spystats.collectors.common.recording import breathe
from spystats.db import Database, DatabaseError, MysqlSettings, Result, open_database
from spystats.sdk import ConfigError, Recorder, Sampler, Secret, Settings, SpystatsError
from spystats.sdk.errors import excerpt
from spystats.sdk.settings import suggestion

_ROWS_AT_ONCE = 500


class Query(Settings):
    """One statement, and what its columns mean."""

    sql: str
    """A SELECT, or on MySQL a SHOW. Columns named `label` or like a dimension fill that; others become tags."""
    key: str
    """The key of the column `value`. Any other value column is stored as `<key>.<column>`."""
    values: Annotated[list[str], msgspec.Meta(min_length=1)] = ["value"]
    """The columns that hold numbers."""
    kind: Literal["gauge", "total", "count", "observe", "record"] = "gauge"
    """The verb for each number. "total" stores how much it grew since the last run."""
    unit: str | None = None
    """The unit of the values, for the catalogue."""
    description: str | None = None
    """What the values mean, for the catalogue."""


class Sql(MysqlSettings, Sampler):
    """The results of your own queries, on MySQL or SQLite. They can only read."""

    url: Secret
    """`mysql://user:password@host:3306/database`, `sqlite:///relative.db` or `sqlite:////absolute.db`."""
    queries: list[Query]
    """Run in turn, each within the collector's `timeout`."""
    max_rows: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 10_000
    """A result with more rows is refused whole."""
    folder: Path = Path()
    """Where a relative SQLite path starts. Default: the config file's folder."""

    def validate(self) -> None:
        if not self.queries:
            raise ConfigError('key "queries": add a [[collectors.queries]] table')
        if self._is_mysql:
            super().validate()
        else:
            open_database(self.url.reveal())  # only parses

    @cached_property
    def database(self) -> Database:
        return super().database if self._is_mysql else open_database(self.url.reveal(), folder=self.folder)

    @property
    def time_limit(self) -> float:
        return (self._query_limit + 1) * len(self.queries)

    async def sample(self, out: Recorder) -> None:
        faults = []
        for query in self.queries:
            try:
                await _record(query, await self._run(query), out)
            except SpystatsError as error:
                faults.append(f"{query.key}: {error}")
        # Failing would slow the schedule of the queries that work.
        if len(faults) == len(self.queries):
            raise SpystatsError(faults[0])
        for fault in faults:
            out.reject(fault)

    async def close(self) -> None:
        await self.database.close()

    @property
    def _is_mysql(self) -> bool:
        return self.url.reveal().startswith(("mysql://", "mariadb://"))

    @property
    def _query_limit(self) -> float:
        return super().time_limit

    async def _run(self, query: Query) -> Result:
        sql, limit = query.sql.strip().rstrip(";"), self._query_limit
        try:
            async with asyncio.timeout(limit), self.database.session(timeout=limit + 1) as session:
                if self._is_mysql:
                    # For the session, since DDL would end a read-only transaction and then run.
                    await session.execute("SET SESSION TRANSACTION READ ONLY")
                    # The server must give up too, or abandoned queries pile up there. Each reads only its own comment.
                    await session.execute(
                        f"SET sql_select_limit = {self.max_rows + 1} /*M! , max_statement_time = {limit + 1:.3f} */"
                        f" /*!50708 , max_execution_time = {math.ceil(limit + 1) * 1000} */"
                    )
                else:
                    sql = f"SELECT * FROM (\n{sql}\n) LIMIT {self.max_rows + 1}"  # so it can only read, too
                result = await session.run(sql)
        except TimeoutError:
            raise DatabaseError(f"no result within {limit:g}s") from None
        if len(result.rows) > self.max_rows:
            raise SpystatsError(f"more than {self.max_rows} rows; narrow the query or raise max_rows")
        return result


async def _record(query: Query, result: Result, out: Recorder) -> None:
    for column in query.values:
        if column not in result.columns:
            raise SpystatsError(f'the result has no column "{column}"{suggestion(column, result.columns)}')
    if len(set(result.columns)) < len(result.columns):
        raise SpystatsError("two columns have one name; tell them apart with AS")
    keys = {column: query.key if column == "value" else f"{query.key}.{column}" for column in query.values}
    for key in keys.values():
        out.describe(key, unit=query.unit, description=query.description)
    seen = set()
    for number, row in enumerate(result.rows, 1):
        cells = dict(zip(result.columns, row, strict=True))
        tags = {column: _text(cell) for column, cell in cells.items() if column not in keys}
        if query.kind in ("gauge", "total"):
            if (series := tuple(tags.values())) in seen:
                out.reject(f"{query.key}: two rows differ only in their values; add a GROUP BY or another column")
                continue
            seen.add(series)
        label = tags.pop("label", None)
        for column, key in keys.items():
            if cells[column] is not None:
                try:
                    getattr(out, query.kind)(key, _number(cells[column]), label=label, tags=tags)
                except (TypeError, ValueError):
                    out.reject(f"{key}: {excerpt(cells[column])} is not a number")
        if number % _ROWS_AT_ONCE == 0:
            await breathe(out)


def _number(cell: Any) -> float:
    return cell.total_seconds() if isinstance(cell, timedelta) else float(cell)


def _text(cell: Any) -> Any:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, Decimal):
        return int(cell) if cell == int(cell) else float(cell)
    return str(cell) if isinstance(cell, (date, timedelta)) else cell
