"""SQLite behind the same interface as MySQL. Each connection works in a thread of its own."""

import asyncio
import math
import sqlite3
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import TypeVar

from spystats.db.database import Database, Result, Session, in_lots
from spystats.db.dialect import SQLITE, time_text
from spystats.db.errors import DatabaseError, Failure

T = TypeVar("T")

_BUSY_SECONDS = 10
_ROWS_PER_INSERT = 250
_time_text = lru_cache(maxsize=1024)(time_text)


class SqliteConnection(Session):
    dialect = SQLITE
    statement_limit = 2**20

    def __init__(self, path: Path) -> None:
        self.timeout = math.inf
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._connection: sqlite3.Connection

    async def open(self, create: bool) -> None:
        def connect() -> None:
            if create:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            uri = f"{self._path.as_uri()}?mode={'rwc' if create else 'rw'}"
            self._connection = sqlite3.connect(
                uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            self._connection.execute("PRAGMA synchronous = FULL")
            if create:
                self._connection.execute("PRAGMA journal_mode = WAL")

        await self._call(connect)

    async def close(self) -> None:
        if hasattr(self, "_connection"):
            await self._call(self._connection.close)
        self._thread.shutdown(wait=False)

    async def run(self, sql: str, parameters: Sequence[object] = ()) -> Result:
        if parameters:
            sql %= ("?",) * len(parameters)

        def run() -> Result:
            cursor = self._connection.execute(sql, _storable(parameters))
            return Result([column[0] for column in cursor.description or ()], cursor.fetchall(), cursor.rowcount)

        return await self._call(run)

    async def insert_columns(self, table: str, columns: Mapping[str, Sequence[object]], tail: str = "") -> None:
        # A failure rolls the whole transaction back anyway, and OR FAIL spares SQLite a statement journal.
        head = f"INSERT OR FAIL INTO {table} ({', '.join(columns)}) VALUES "
        placeholders = f"({','.join('?' * len(columns))})"

        def insert() -> None:
            # Many rows a statement, since the thread must win the GIL back after each.
            for lot in in_lots(columns, _ROWS_PER_INSERT):
                sql = head + ",".join([placeholders] * len(lot[0])) + tail
                self._connection.execute(sql, list(chain.from_iterable(zip(*map(_storable, lot), strict=True))))

        await self._call(insert)

    async def end_transaction(self) -> None:
        await self._call(self._connection.rollback)

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            async with asyncio.timeout(None if self.timeout == math.inf else self.timeout):
                try:
                    return await asyncio.get_running_loop().run_in_executor(self._thread, work)
                except asyncio.CancelledError:
                    with suppress(AttributeError, sqlite3.Error):
                        self._connection.interrupt()
                    raise
        except TimeoutError:
            raise DatabaseError(f"{self._path} gave no answer within {self.timeout:g}s", Failure.UNAVAILABLE) from None
        except (sqlite3.Error, OSError, UnicodeEncodeError, OverflowError) as error:
            raise DatabaseError(f"{self._path}: {error}", _failure(error)) from None


def _storable(values: Sequence[object]) -> Sequence[object]:
    if datetime not in set(map(type, values)):
        return values
    return [_time_text(value) if isinstance(value, datetime) else value for value in values]


def _failure(error: Exception) -> Failure:
    name = getattr(error, "sqlite_errorname", "")
    if name in ("SQLITE_CONSTRAINT_PRIMARYKEY", "SQLITE_CONSTRAINT_UNIQUE"):
        return Failure.DUPLICATE
    if isinstance(error, (sqlite3.IntegrityError, sqlite3.DataError, UnicodeEncodeError, OverflowError)):
        return Failure.BAD_ROW
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Failure.CONFLICT
    return Failure.MISSING_TABLE if str(error).startswith("no such table") else Failure.OTHER


class SqliteDatabase(Database):
    """Readers side by side and one transaction at a time. Statements have no time limit unless given one."""

    dialect = SQLITE
    pool_size = 4

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path.absolute()
        self.location = f"sqlite:///{self.path}"
        self._create = create
        self._slots = asyncio.Semaphore(self.pool_size)
        self._writing = asyncio.Lock()
        self._idle: list[SqliteConnection] = []

    @asynccontextmanager
    async def session(self, *, timeout: float | None = None) -> AsyncIterator[SqliteConnection]:
        async with self._slots:
            connection = self._idle.pop() if self._idle else await self._connect()
            connection.timeout = timeout or math.inf
            try:
                yield connection
            except BaseException:
                # Closing also rolls back, whatever state an interrupted statement left behind.
                connection.timeout = math.inf
                await asyncio.shield(connection.close())
                raise
            self._idle.append(connection)

    @asynccontextmanager
    async def transaction(self, *, timeout: float | None = None) -> AsyncIterator[Session]:
        async with self._writing, self.session(timeout=timeout) as connection:
            await connection.execute("BEGIN IMMEDIATE")
            yield connection
            await connection.execute("COMMIT")

    @asynccontextmanager
    async def snapshot(self, *, timeout: float | None = None) -> AsyncIterator[Session]:
        async with self.session(timeout=timeout) as connection:
            await connection.execute("PRAGMA query_only = ON")
            await connection.execute("BEGIN")
            yield connection
            await connection.end_transaction()
            await connection.execute("PRAGMA query_only = OFF")

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    async def _connect(self) -> SqliteConnection:
        if not self._create and not self.path.exists():
            raise DatabaseError(f"there is no database at {self.path}")
        connection = SqliteConnection(self.path)
        try:
            await connection.open(self._create)
        except BaseException:
            await connection.close()
            raise
        return connection
