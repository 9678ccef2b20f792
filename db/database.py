"""What MySQL and SQLite have in common for their callers."""

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from spystats.db.dialect import Dialect
from spystats.db.errors import DatabaseError, Failure

T = TypeVar("T")

_CONFLICT_ATTEMPTS = 6


class Result(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[tuple[Any, ...]]
    changed: int


def in_lots(columns: Mapping[str, Sequence[object]], rows: int) -> Iterator[list[Sequence[object]]]:
    for first in range(0, max(map(len, columns.values())), rows):
        yield [values[first : first + rows] for values in columns.values()]


class Session(ABC):
    """One connection. Placeholders are `%s`; beside them, a literal percent sign is `%%`."""

    dialect: Dialect
    statement_limit: int
    """The most bytes to put in one statement."""

    @abstractmethod
    async def run(self, sql: str, parameters: Sequence[object] = ()) -> Result: ...

    @abstractmethod
    async def insert_columns(self, table: str, columns: Mapping[str, Sequence[object]], tail: str = "") -> None:
        """Insert in as few statements as fit."""

    async def insert(
        self, table: str, columns: Sequence[str], rows: Sequence[Sequence[object]], tail: str = ""
    ) -> None:
        if rows:
            await self.insert_columns(table, dict(zip(columns, zip(*rows, strict=True), strict=True)), tail)

    async def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        """Returns how many rows changed."""
        return (await self.run(sql, parameters)).changed

    async def fetch(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[tuple[Any, ...]]:
        return (await self.run(sql, parameters)).rows

    async def fetch_in(self, head: str, values: Iterable[object], tail: str = "") -> list[tuple[Any, ...]]:
        """The rows of `head IN (values) tail`, from as many statements as the list needs."""
        rows: list[tuple[Any, ...]] = []
        for sql in self._statements(f"{head} IN (", list(map(self.dialect.literal, values)), ",", f"){tail}"):
            rows += await self.fetch(sql)
        return rows

    def _statements(self, head: str, items: Sequence[str], separator: str, tail: str) -> Iterator[str]:
        if not items:
            return
        sql = head + separator.join(items) + tail
        size = len(sql) if sql.isascii() else len(sql.encode(errors="replace"))
        if size <= self.statement_limit:
            yield sql
        elif len(items) == 1:
            message = f"a row needs a statement of {size} bytes; raise the server's max_allowed_packet"
            raise DatabaseError(message, Failure.BAD_ROW)
        else:
            step = max(1, len(items) // (size // self.statement_limit + 1))
            for first in range(0, len(items), step):
                yield from self._statements(head, items[first : first + step], separator, tail)


class Database(ABC):
    """A pool. It connects on first use, and again if it is used after `close`.

    `timeout` bounds each statement, in place of the pool's own limit; `math.inf` lifts it.
    """

    dialect: Dialect
    location: str
    """Where the database is, without secrets."""
    pool_size: int

    @abstractmethod
    def session(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[Session]:
        """A connection on which each statement commits by itself."""

    @abstractmethod
    def transaction(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[Session]:
        """Commits at the end of the block, or rolls back on an error."""

    @abstractmethod
    def snapshot(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[Session]:
        """A read-only transaction whose statements all see the same data."""

    @abstractmethod
    async def close(self) -> None:
        """Close the connections that are not in use."""

    @cached_property
    def spare(self) -> asyncio.Semaphore:
        """Slow work holds this while it has a connection, which leaves one for delivery."""
        return asyncio.Semaphore(max(1, self.pool_size - 1))

    async def fetch(self, sql: str, parameters: Sequence[object] = ()) -> Sequence[tuple[Any, ...]]:
        async with self.session() as session:
            return await session.fetch(sql, parameters)

    async def execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        async with self.session() as session:
            return await session.execute(sql, parameters)

    async def transact(self, work: Callable[[Session], Awaitable[T]], *, timeout: float | None = None) -> T:
        """Run `work` in a transaction, and again if it loses a deadlock or a cluster's certification."""
        attempt = 0
        while True:
            try:
                async with self.transaction(timeout=timeout) as session:
                    return await work(session)
            except DatabaseError as error:
                attempt += 1
                if error.failure is not Failure.CONFLICT or attempt == _CONFLICT_ATTEMPTS:
                    raise
            await asyncio.sleep(random.uniform(0, 0.02 * 2**attempt))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


@runtime_checkable
class HasDatabase(Protocol):
    """A sink that queries can read."""

    @property
    def database(self) -> Database: ...
