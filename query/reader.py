"""One consistent look at the database."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from spystats.db import Database, DatabaseError, Failure, Session
from spystats.db.dialect import MYSQL
from spystats.db.expressions import Expressions
from spystats.db.schema import schema_version
from spystats.db.tables import STATS
from spystats.query.calendar import HOUR
from spystats.query.plan import Coverage, Span, floor_to
from spystats.query.sources import unseen_rows

Rows = Sequence[tuple[Any, ...]]

TIMEOUT = 60.0


@dataclass
class Reader:
    session: Session
    sql: Expressions
    timeout: float = math.inf
    version: int = 0
    """Of the schema: 0 for a `spy_stats` that only another program has written to."""
    extent: Span = (0, 0)
    """Whole hours that hold every row of every key."""
    archived_until: int = 0
    horizon: int = 0
    seen_id: int = 0

    @property
    def has_schema(self) -> bool:
        return self.version > 0

    async def fetch(self, select: str) -> Rows:
        if self.sql.dialect is MYSQL and self.timeout < math.inf:
            # The server would otherwise finish a statement that we gave up on. Each skips the other's comment.
            seconds = math.ceil(self.timeout) + 1
            select = (
                f"/*M! SET STATEMENT max_statement_time = {seconds} FOR */"
                f" SELECT /*+ MAX_EXECUTION_TIME({seconds * 1000}) */{select.removeprefix('SELECT')}"
            )
        return await self.session.fetch(select)

    async def coverage(self, start: int, stop: int) -> Coverage:
        if start >= self.horizon:
            return Coverage()
        stop = min(stop, self.horizon)
        dirty = await self.fetch(
            f"SELECT unix_time FROM spy_marks WHERE unix_time > {start - HOUR} AND unix_time < {stop}"
            f" UNION SELECT {self.sql.hour(STATS)} {unseen_rows(self.sql, self.seen_id, stop)}"
        )
        return Coverage(self.horizon, sorted(int(hour) for (hour,) in dirty))

    async def _look_around(self) -> None:
        self.version = await schema_version(self.session)
        ends = [f"(SELECT {self.sql.seconds(f'{end}(stat_time)')} FROM spy_stats)" for end in ("MIN", "MAX")]
        if self.has_schema:
            ends += [f"(SELECT {end}(unix_time) FROM spy_archive)" for end in ("MIN", "MAX")]
            ends += [f"(SELECT MAX({column}) FROM spy_upkeep)" for column in ("horizon", "seen_id")]
        [found] = await self.fetch(f"SELECT {', '.join(ends)}")
        if hours := [floor_to(time, HOUR) for time in found[:4] if time is not None]:
            self.extent = (min(hours), max(hours) + HOUR)
        if self.has_schema:
            self.archived_until = 0 if found[3] is None else floor_to(found[3], HOUR) + HOUR
            self.horizon, self.seen_id = found[4] or 0, found[5] or 0


@asynccontextmanager
async def reading(database: Database, timeout: float = TIMEOUT) -> AsyncIterator[Reader]:
    async with database.spare, database.snapshot(timeout=timeout) as session:
        reader = Reader(session, Expressions(session.dialect), timeout)
        try:
            reader.sql = await Expressions.of(session)
            await reader._look_around()
        except DatabaseError as error:
            # A database without `spy_stats` is one without rows.
            if error.failure is not Failure.MISSING_TABLE or reader.has_schema:
                raise
        yield reader
