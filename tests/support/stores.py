"""A database as a test sees it: through a plain driver, not through spystats."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pymysql

COLUMNS = ["stat_time", "stat_key", "server", "world", "chunk_x", "chunk_z", "uuid", "numeric_value", "string_value"]


class Store:
    url: str
    sink: str
    """A `[[sinks]]` table."""

    def fetch(self, sql, parameters=None):
        raise NotImplementedError

    def rows(self, key=None):
        """Rows as dictionaries, in order of time; none while the table is missing."""
        where = "WHERE stat_key = %s" if key else ""
        found = self._from_stats(f"SELECT {', '.join(COLUMNS)} FROM spy_stats {where} ORDER BY stat_time, id", key)
        rows = [dict(zip(COLUMNS, row, strict=True)) for row in found]
        for row in rows:
            row["stat_time"] = datetime.fromisoformat(str(row["stat_time"])).replace(tzinfo=UTC)
        return rows

    def sums(self):
        return dict(self._from_stats("SELECT stat_key, SUM(numeric_value) FROM spy_stats GROUP BY stat_key"))

    def row_count(self):
        return sum(count for (count,) in self._from_stats("SELECT COUNT(*) FROM spy_stats"))

    def _from_stats(self, sql, key=None):
        try:
            return self.fetch(sql, [key] if key else None)
        except (sqlite3.OperationalError, pymysql.ProgrammingError) as error:
            if "no such table" in str(error) or "doesn't exist" in str(error):
                return []
            raise


class MysqlStore(Store):
    dialect = "mysql"

    def __init__(self, server, name, url):
        self.server, self.name, self.url = server, name, url
        self.sink = f'[[sinks]]\ntype = "mysql"\nurl = "{url}"\n'

    def fetch(self, sql, parameters=None):
        return self.server.admin(sql, parameters, self.name)


class SqliteStore(Store):
    dialect = "sqlite"

    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"
        self.sink = f'[[sinks]]\ntype = "sqlite"\npath = "{path}"\n'

    def fetch(self, sql, parameters=None):
        with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as connection:
            return connection.execute(sql.replace("%s", "?") if parameters else sql, parameters or ()).fetchall()
