"""Where the SQL of MySQL and SQLite differs."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal

from spystats.db.errors import DatabaseError, Failure


def time_text(time: datetime) -> str:
    """As both databases store it, in UTC. A naive datetime is taken to be UTC already."""
    return (time.astimezone(UTC) if time.tzinfo else time).isoformat(" ", "seconds")[:19]


class Dialect:
    name: str

    def literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, str):
            return self.quote(value)
        if isinstance(value, float) and math.isfinite(value):
            return float.__repr__(value)
        if isinstance(value, int):
            return str(int(value))
        if isinstance(value, Decimal) and value.is_finite():
            return str(value)
        if isinstance(value, (bytes, bytearray, memoryview)):
            return f"X'{value.hex()}'"
        if isinstance(value, date):
            return f"'{time_text(value) if isinstance(value, datetime) else value.isoformat()}'"
        raise DatabaseError(f"SQL has no way to write this {type(value).__name__}", Failure.BAD_ROW)

    def render(self, sql: str, parameters: Sequence[object] = ()) -> str:
        """A statement with its `%s` placeholders filled in."""
        return sql % tuple(map(self.literal, parameters)) if parameters else sql

    def quote(self, text: str) -> str:
        raise NotImplementedError

    def on_conflict(self, key: Sequence[str], replace: Sequence[str] = ()) -> str:
        """The end of an INSERT that, for a `key` already there, overwrites only `replace`."""
        raise NotImplementedError


class Mysql(Dialect):
    name = "mysql"

    def quote(self, text: str) -> str:
        # Sessions are utf8mb4 with backslash escapes on, where only these two can end a string.
        return "'" + text.replace("\\", "\\\\").replace("'", "''").replace("\0", "\\0") + "'"

    def on_conflict(self, key: Sequence[str], replace: Sequence[str] = ()) -> str:
        updates = ", ".join(f"{column} = VALUES({column})" for column in replace)
        return f" ON DUPLICATE KEY UPDATE {updates or f'{key[0]} = {key[0]}'}"


class Sqlite(Dialect):
    name = "sqlite"

    def quote(self, text: str) -> str:
        return "'" + text.replace("'", "''").replace("\0", "' || char(0) || '") + "'"

    def on_conflict(self, key: Sequence[str], replace: Sequence[str] = ()) -> str:
        updates = ", ".join(f"{column} = excluded.{column}" for column in replace)
        return f" ON CONFLICT ({', '.join(key)}) DO {f'UPDATE SET {updates}' if replace else 'NOTHING'}"


MYSQL = Mysql()
SQLITE = Sqlite()
