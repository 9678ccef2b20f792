from fnmatch import fnmatch
from typing import NamedTuple

from spystats.collectors.common.recording import Metrics, describe_all, own_name
from spystats.db import DatabaseError, MysqlSettings
from spystats.sdk import Recorder, Sampler


class Figure(NamedTuple):
    variable: str
    cumulative: bool
    unit: str | None
    description: str


FIGURES = {
    "mysql.uptime_seconds": Figure("uptime", False, "s", "Time since the server started."),
    "mysql.queries": Figure("questions", True, None, "Statements that clients sent."),
    "mysql.slow_queries": Figure("slow_queries", True, None, "Statements that took over long_query_time."),
    "mysql.full_joins": Figure("select_full_join", True, None, "Joins that used no index."),
    "mysql.full_scans": Figure("select_scan", True, None, "Queries that read all of their first table."),
    "mysql.disk_tables": Figure("created_tmp_disk_tables", True, None, "Temporary tables that went to disk."),
    "mysql.received_bytes": Figure("bytes_received", True, "bytes", "Bytes from clients."),
    "mysql.sent_bytes": Figure("bytes_sent", True, "bytes", "Bytes to clients."),
    "mysql.open_tables": Figure("open_tables", False, None, "Tables in the table cache."),
    "mysql.connections.open": Figure("threads_connected", False, None, "Open connections."),
    "mysql.connections.running": Figure("threads_running", False, None, "Connections that are not idle."),
    "mysql.connections.limit": Figure("max_connections", False, None, "The most connections allowed."),
    "mysql.connections.attempts": Figure("connections", True, None, "Attempts to connect."),
    "mysql.connections.failed": Figure("aborted_connects", True, None, "Attempts to connect that failed."),
    "mysql.connections.aborted": Figure("aborted_clients", True, None, "Connections that were not closed properly."),
    "mysql.innodb.page_requests": Figure("innodb_buffer_pool_read_requests", True, None, "Pages asked for."),
    "mysql.innodb.page_misses": Figure("innodb_buffer_pool_reads", True, None, "Pages that had to come from disk."),
    "mysql.innodb.data_bytes": Figure("innodb_buffer_pool_bytes_data", False, "bytes", "Data in the buffer pool."),
    "mysql.innodb.dirty_bytes": Figure("innodb_buffer_pool_bytes_dirty", False, "bytes", "Changes not yet written."),
    "mysql.innodb.read_bytes": Figure("innodb_data_read", True, "bytes", "Bytes read from data files."),
    "mysql.innodb.written_bytes": Figure("innodb_data_written", True, "bytes", "Bytes written to data files."),
    "mysql.innodb.log_bytes": Figure("innodb_os_log_written", True, "bytes", "Bytes written to the redo log."),
    "mysql.innodb.lock_waits": Figure("innodb_row_lock_waits", True, None, "Waits for a row lock."),
    "mysql.innodb.lock_wait_ms": Figure("innodb_row_lock_time", True, "ms", "Time spent waiting for row locks."),
    "mysql.galera.nodes": Figure("wsrep_cluster_size", False, None, "Nodes in the Galera cluster."),
    "mysql.galera.queue": Figure("wsrep_local_recv_queue", False, None, "Write sets waiting to be applied."),
    "mysql.galera.conflicts": Figure("wsrep_local_cert_failures", True, None, "Commits lost to another node."),
}
METRICS: Metrics = {
    **{key: (figure.unit, figure.description) for key, figure in FIGURES.items()},
    "mysql.up": (None, "1 if the server answered, otherwise 0."),
    "mysql.commands": (None, "Statements, by command."),
    "mysql.replica.running": (None, "1 if the replica both receives and applies changes, otherwise 0."),
    "mysql.replica.lag_seconds": ("s", "How far the replica is behind its source."),
}
COMMANDS = ("select", "insert", "update", "delete", "replace", "commit", "rollback")
_SWITCHES = {"ON": 1, "YES": 1, "OFF": 0, "NO": 0}


class MysqlStatus(MysqlSettings, Sampler):
    """A MySQL or MariaDB server's own counters. The user needs no privilege."""

    counters: list[str] = []
    """Globs of further status variables that only grow, stored as increases under `mysql.status.<name>`."""
    gauges: list[str] = []
    """Globs of further status variables, stored as levels under `mysql.status.<name>`."""
    replication: bool = False
    """Also a replica's state and lag. It needs the privilege REPLICA MONITOR, or on MySQL REPLICATION CLIENT."""

    async def sample(self, out: Recorder) -> None:
        tags = {"instance": own_name(self, "mysql_status")}
        describe_all(out, METRICS)
        try:
            status = await self._status()
        except DatabaseError:
            out.gauge("mysql.up", 0, tags=tags)
            raise
        out.gauge("mysql.up", 1, tags=tags)
        in_cluster = status.get("wsrep_cluster_size")
        for key, figure in FIGURES.items():
            if figure.variable in status and (in_cluster or not key.startswith("mysql.galera.")):
                (out.total if figure.cumulative else out.gauge)(key, status[figure.variable], tags=tags)
        for command in COMMANDS:
            if (runs := status.get(f"com_{command}")) is not None:
                out.total("mysql.commands", runs, label=command, tags=tags)
        for variable, value in status.items():
            if _matches(variable, self.gauges):
                out.gauge(f"mysql.status.{variable}", value, tags=tags)
            elif _matches(variable, self.counters):
                out.total(f"mysql.status.{variable}", value, tags=tags)
        if self.replication:
            try:
                await self._measure_replication(out, tags)
            except DatabaseError as error:
                out.reject(f"can't measure replication: {error}")

    @property
    def time_limit(self) -> float:
        """Longer than the pool's, so that a server that hangs is recorded as down."""
        return max(super().time_limit, len(self.login.hosts) * self.connection_timeout + 5)

    async def close(self) -> None:
        await self.database.close()

    async def _measure_replication(self, out: Recorder, tags: dict[str, str | None]) -> None:
        async with self.database.session() as session:
            # Each flavour reads only its own comment, and names the columns its own way.
            result = await session.run("SHOW /*M! ALL REPLICAS */ /*!80022 REPLICA */ STATUS")
        names = [name.lower().replace("slave", "replica").replace("master", "source") for name in result.columns]
        for row in result.rows:
            state = dict(zip(names, row, strict=True))
            channel = state.get("channel_name") or state.get("connection_name")
            running = state["replica_io_running"] == state["replica_sql_running"] == "Yes"
            out.gauge("mysql.replica.running", int(running), label=channel, tags=tags)
            if (lag := state["seconds_behind_source"]) is not None:
                out.gauge("mysql.replica.lag_seconds", lag, label=channel, tags=tags)

    async def _status(self) -> dict[str, float]:
        async with self.database.session() as session:
            rows = [*await session.fetch("SHOW GLOBAL STATUS")]
            rows += await session.fetch("SELECT 'max_connections', @@max_connections")
        numbers = {}
        for variable, value in rows:
            try:
                numbers[variable.lower()] = float(_SWITCHES.get(value, value))
            except (TypeError, ValueError):
                continue  # versions, file names and the like
        return numbers


def _matches(variable: str, globs: list[str]) -> bool:
    return any(fnmatch(variable, glob.lower()) for glob in globs)
