"""The MySQL connection pool. aiomysql's own has no lifetime or acquire limit, and can hang while empty."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from spystats.db.database import Database, Session
from spystats.db.dialect import MYSQL
from spystats.db.errors import DatabaseError, Failure
from spystats.db.mysql_connection import MysqlConnection, tls_context
from spystats.db.mysql_settings import MysqlSettings


class MysqlPool(Database):
    dialect = MYSQL

    def __init__(self, settings: MysqlSettings) -> None:
        self.location = settings.location
        self.pool_size = settings.pool_size
        self._settings = settings
        self._hosts = list(settings.login.hosts)
        self._slots = asyncio.Semaphore(settings.pool_size)
        self._idle: dict[MysqlConnection, asyncio.TimerHandle] = {}

    @asynccontextmanager
    async def session(self, *, timeout: float | None = None) -> AsyncIterator[MysqlConnection]:
        patience = self._settings.connection_timeout
        try:
            async with asyncio.timeout(patience):
                await self._slots.acquire()
        except TimeoutError:
            message = f"all {self.pool_size} connections to {self.location} stayed busy for {patience:g}s"
            raise DatabaseError(message, Failure.UNAVAILABLE) from None
        try:
            connection = self._take_idle() or await self._connect()
            connection.timeout = timeout or patience
            try:
                yield connection
            except DatabaseError as error:
                if error.failure is Failure.UNAVAILABLE:
                    self._fail_over(connection)
                raise
            finally:
                connection.timeout = patience
                self._put_back(connection)
        finally:
            self._slots.release()

    def transaction(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[Session]:
        return self._transaction("BEGIN", timeout)

    def snapshot(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[Session]:
        return self._transaction("START TRANSACTION READ ONLY", timeout)

    async def close(self) -> None:
        self._close_idle()
        await asyncio.sleep(0)  # lets the transports close their sockets

    @asynccontextmanager
    async def _transaction(self, begin: str, timeout: float | None) -> AsyncIterator[Session]:
        async with self.session(timeout=timeout) as connection:
            # If the network swallows us mid-transaction, the server must let go of our locks soon.
            patience = min(math.ceil(min(connection.timeout, 3600)) + 2, connection.idle_limit)
            await connection.execute(f"SET wait_timeout = {patience}")
            try:
                await connection.execute(begin)
                yield connection
                await connection.execute("COMMIT")
            except Exception:
                await self._or_close(connection, "ROLLBACK")
                raise
            except BaseException:
                connection.close()
                raise
            finally:
                await self._or_close(connection, f"SET wait_timeout = {connection.idle_limit}")

    @staticmethod
    async def _or_close(connection: MysqlConnection, sql: str) -> None:
        with suppress(DatabaseError):
            if connection.usable:
                await connection.execute(sql)
                return
        connection.close()

    async def _connect(self) -> MysqlConnection:
        errors = []
        for host in list(self._hosts):
            connection = MysqlConnection(self._settings, host, tls_context(self._settings))
            try:
                await connection.open()
            except DatabaseError as error:
                self._fail_over(connection)
                errors.append(error)
            else:
                return connection
        raise DatabaseError("; ".join(sorted(map(str, errors))), errors[0].failure, errors[0].code)

    def _fail_over(self, failed: MysqlConnection) -> None:
        """Its siblings are as dead or read-only as it is, and the next host gets the next try."""
        failed.close()
        if failed.host == self._hosts[0]:
            self._hosts.append(self._hosts.pop(0))
            self._close_idle()

    def _take_idle(self) -> MysqlConnection | None:
        while self._idle:
            # The most recently used, so that spare ones reach their idle timeout.
            connection, timer = self._idle.popitem()
            timer.cancel()
            if connection.usable:
                return connection
            connection.close()
        return None

    def _put_back(self, connection: MysqlConnection) -> None:
        remaining = min(self._settings.idle_timeout, connection.expires - time.monotonic())
        if remaining > 0 and connection.usable and connection.host == self._hosts[0]:
            self._idle[connection] = asyncio.get_running_loop().call_later(remaining, self._retire, connection)
        else:
            connection.close()

    def _retire(self, connection: MysqlConnection) -> None:
        self._idle.pop(connection).cancel()
        connection.close()

    def _close_idle(self) -> None:
        for connection in list(self._idle):
            self._retire(connection)
