"""One aiomysql connection, with its traps closed."""

import asyncio
import math
import os
import ssl
import time
from collections.abc import Mapping, Sequence
from typing import Any

import aiomysql
from pymysql.constants import CLIENT, COMMAND

from spystats.db.database import Result, Session, in_lots
from spystats.db.dialect import MYSQL
from spystats.db.errors import DatabaseError, Failure
from spystats.db.mysql_literals import row_literals
from spystats.db.mysql_settings import MysqlSettings
from spystats.sdk import Address

_CODES = {
    Failure.CONFLICT: (1020, 1205, 1213, 3101, 9007),
    # The last three mean read-only, as after a failover.
    Failure.UNAVAILABLE: (1040, 1047, 1053, 1153, 1180, 1927, 2003, 2006, 2013, 4031, 1290, 1792, 1836),
    # From 1452 on: a foreign key, partition, trigger or check that the table's owner added.
    Failure.BAD_ROW: (1048, 1264, 1265, 1292, 1366, 1406, 1690, 3988, 1452, 1526, 1644, 3819, 4025),
    Failure.DUPLICATE: (1062,),
    Failure.MISSING_TABLE: (1146,),
    Failure.DENIED: (1044, 1045, 1142, 1143, 1227, 1698),
}
_FAILURES = {code: failure for failure, codes in _CODES.items() for code in codes}

_VARIABLES = ("max_allowed_packet", "read_only", "wsrep_on")
_LARGEST_STATEMENT = 2**20
_PACKET_OVERHEAD = 64
_ROWS_PER_TURN = 1000
_ROWS_PER_INSERT = 2500
_QUIT = b"\x01\x00\x00\x00" + bytes([COMMAND.COM_QUIT])


class _Driver(aiomysql.Connection):  # type: ignore[misc]
    _packets_read = 0

    async def _request_authentication(self) -> None:
        if self._ssl_context and not self.server_capabilities & CLIENT.SSL:
            raise DatabaseError("TLS was asked for, but the server offers none")
        self.client_flag &= ~CLIENT.MULTI_STATEMENTS
        await super()._request_authentication()

    async def _read_packet(self, *packet_type: object) -> object:
        # Reading from a full buffer never yields, so a large result would hold up the event loop.
        self._packets_read += 1
        if not self._packets_read % _ROWS_PER_TURN:
            await asyncio.sleep(0)
        return await super()._read_packet(*packet_type)

    def close(self) -> None:
        # A stalled peer would keep a gracefully closed socket, and its buffer, for good.
        if self._writer:
            self._writer.transport.abort()
        super().close()


class MysqlConnection(Session):
    dialect = MYSQL

    def __init__(self, settings: MysqlSettings, host: Address, tls: ssl.SSLContext | None) -> None:
        login = settings.login
        self.host = host
        self.is_standby = False
        """A read-only one of several hosts."""
        self.timeout: float = settings.connection_timeout
        self.expires = time.monotonic() + settings.max_lifetime
        self._settings = settings
        self._where = str(settings.socket or host)
        self._driver = _Driver(
            host=host.host,
            port=host.port,
            unix_socket=settings.socket and str(settings.socket),
            user=login.user,
            # The driver encodes it as latin1, while the server's own clients send UTF-8.
            password=login.password.reveal().encode().decode("latin1"),
            db=login.schema or None,
            charset="utf8mb4",
            autocommit=None,
            ssl=tls,
            program_name="spystats",
        )

    @property
    def idle_limit(self) -> int:
        """The server's wait_timeout: long enough that the pool always closes first."""
        return min(math.ceil(self._settings.idle_timeout) + 60, 2_000_000)

    @property
    def usable(self) -> bool:
        reader = self._driver._reader
        return reader is not None and not reader.eof_received and reader.exception() is None

    async def open(self) -> None:
        try:
            await self._guarded(self._driver._connect())
            await self._set_up()
        except BaseException:
            self.close()
            raise

    async def _set_up(self) -> None:
        # Waits end on the server too, or statements that we gave up on would pile up there.
        patience = math.ceil(self.timeout) + 1
        await self.execute(
            "SET NAMES utf8mb4, autocommit = 1, time_zone = '+00:00',"
            " sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION',"
            f" wait_timeout = {self.idle_limit}, innodb_lock_wait_timeout = {patience}, lock_wait_timeout = {patience}"
        )
        await self.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        variables = dict(await self.fetch(f"SHOW VARIABLES WHERE variable_name IN {_VARIABLES}"))
        self.statement_limit = min(int(variables["max_allowed_packet"]) - _PACKET_OVERHEAD, _LARGEST_STATEMENT)
        if variables.get("wsrep_on") == "ON":
            await self._join_galera()
        self.is_standby = len(self._settings.login.hosts) > 1 and variables.get("read_only", "OFF") != "OFF"
        if self.is_standby:
            # read_only lets an administrator write, and what lands on a replica is lost to its primary.
            await self.execute("SET SESSION TRANSACTION READ ONLY")

    async def _join_galera(self) -> None:
        [(_, ready)] = await self.fetch("SHOW STATUS LIKE 'wsrep_ready'")
        if ready != "ON":
            raise DatabaseError(f"{self._where} is not part of a working Galera cluster", Failure.UNAVAILABLE)
        # Or a node would answer from before what another node has already committed.
        await self.execute("SET wsrep_sync_wait = 7")

    def close(self) -> None:
        if self.usable:
            self._driver._writer.write(_QUIT)
        self._driver.close()

    async def run(self, sql: str, parameters: Sequence[object] = ()) -> Result:
        try:
            encoded = MYSQL.render(sql, parameters).encode()
        except UnicodeEncodeError:
            raise DatabaseError("the text is not valid Unicode", Failure.BAD_ROW) from None
        # A cursor would add a round trip for each warning.
        changed = await self._guarded(self._driver.query(encoded))
        result = self._driver._result
        return Result([column[0] for column in result.description or ()], result.rows or (), changed)

    async def insert_columns(self, table: str, columns: Mapping[str, Sequence[object]], tail: str = "") -> None:
        head = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ("
        for lot in in_lots(columns, _ROWS_PER_INSERT):
            for sql in self._statements(head, row_literals(lot), "),(", f"){tail}"):
                await self.run(sql)

    async def _guarded(self, request: Any) -> Any:
        """Await the driver. Whatever leaves the protocol in an unknown state closes the connection."""
        try:
            async with asyncio.timeout(None if self.timeout == math.inf else self.timeout):
                return await request
        except BaseException as error:
            explained = self._explain(error) if isinstance(error, Exception) else None
            if explained is None or explained.code is None or explained.failure is Failure.UNAVAILABLE:
                self._driver.close()
            if explained is None:
                raise
            raise explained from None

    def _explain(self, error: Exception) -> DatabaseError:
        if isinstance(error, TimeoutError):
            return DatabaseError(f"{self._where} gave no answer within {self.timeout:g}s", Failure.UNAVAILABLE)
        if not (isinstance(error, aiomysql.MySQLError) and error.args and isinstance(error.args[0], int)):
            return DatabaseError(f"{self._where}: {error}", Failure.UNAVAILABLE)
        code, message = error.args[0], error.args[-1]
        if isinstance(cause := error.__cause__, OSError):
            plain = type(cause).__module__ == "builtins" and cause.errno
            message = f"can't connect: {os.strerror(cause.errno or 0) if plain else cause}"
        return DatabaseError(f"{self._where}: {message} (error {code})", _FAILURES.get(code, Failure.OTHER), code)


def tls_context(settings: MysqlSettings) -> ssl.SSLContext | None:
    if not settings.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca)
        if settings.tls_cert:
            context.load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise DatabaseError(f"can't load the TLS files: {error}") from None
    if not settings.tls_verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
