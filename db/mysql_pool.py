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
from spystats.sdk import Address


class MysqlPool(Database):
    dialect = MYSQL

    def __init__(self, settings: MysqlSettings) -> None:
        self.location = settings.location
        self.pool_size = settings.pool_size
        self._settings = settings
        self._hosts = list(settings.login.hosts)  # the one in use comes first
        self._slots = asyncio.Semaphore(settings.pool_size)
        self._idle: dict[MysqlConnection, asyncio.TimerHandle] = {}

    def session(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[MysqlConnection]:
        return self._borrow(timeout, writing=False)

    def transaction(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[Session]:
        return self._transaction(timeout, writing=True)

    def snapshot(self, *, timeout: float | None = None) -> AbstractAsyncContextManager[Session]:
        return self._transaction(timeout, writing=False)

    async def close(self) -> None:
        self._close_idle()
        await asyncio.sleep(0)  # lets the transports close their sockets

    @asynccontextmanager
    async def _borrow(self, timeout: float | None, writing: bool) -> AsyncIterator[MysqlConnection]:
        patience = self._settings.connection_timeout
        try:
            async with asyncio.timeout(patience):
                await self._slots.acquire()
        except TimeoutError:
            message = f"all {self.pool_size} connections to {self.location} stayed busy for {patience:g}s"
            raise DatabaseError(message, Failure.UNAVAILABLE) from None
        try:
            connection = self._take_idle() or await self._connect(writing)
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

    @asynccontextmanager
    async def _transaction(self, timeout: float | None, writing: bool) -> AsyncIterator[Session]:
        async with self._borrow(timeout, writing) as connection:
            # If the network swallows us mid-transaction, the server must let go of our locks soon.
            patience = min(math.ceil(min(connection.timeout, 3600)) + 2, connection.idle_limit)
            await connection.execute(f"SET wait_timeout = {patience}")
            try:
                await connection.execute("BEGIN" if writing else "START TRANSACTION READ ONLY")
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

    async def _connect(self, writing: bool) -> MysqlConnection:
        """The first host that takes writes, starting with the one that last did. A reader settles for a standby."""
        tls = tls_context(self._settings)
        errors: dict[Address, DatabaseError] = {}
        standbys = []
        for host in list(self._hosts):
            connection = MysqlConnection(self._settings, host, tls)
            try:
                await connection.open()
            except DatabaseError as error:
                errors[host] = error
            else:
                if not connection.is_standby:
                    return connection
                errors[host] = DatabaseError(f"{host} is read-only", Failure.UNAVAILABLE)
                standbys.append(host)
            self._fail_over(connection)
        if standbys and not writing:
            connection = MysqlConnection(self._settings, standbys[0], tls)
            await connection.open()
            return connection
        listed = [errors[host] for host in self._settings.login.hosts]
        raise DatabaseError("; ".join(map(str, listed)), listed[0].failure, listed[0].code)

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
        # A standby's connection is not kept, so that each use looks for the primary again.
        is_current = connection.host == self._hosts[0] and not connection.is_standby
        if remaining > 0 and connection.usable and is_current:
            self._idle[connection] = asyncio.get_running_loop().call_later(remaining, self._retire, connection)
        else:
            connection.close()

    def _retire(self, connection: MysqlConnection) -> None:
        self._idle.pop(connection).cancel()
        connection.close()

    def _close_idle(self) -> None:
        for connection in list(self._idle):
            self._retire(connection)
