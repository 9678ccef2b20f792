"""Setting a damaged spool aside, and carrying over what can still be read."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from spystats.delivery import spool_file

_MOST_MISSES = 2_000
_UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError, MemoryError)


def is_damage(error: BaseException) -> bool:
    if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes the damaged schema
        return True
    names = ("SQLITE_CORRUPT", "SQLITE_NOTADB")
    return isinstance(error, sqlite3.Error) and (
        getattr(error, "sqlite_errorname", "").startswith(names)
        or str(error).startswith(("no such ", "unsupported file format", "Could not decode"))
    )


def aside_path(path: Path, what: str) -> Path:
    return path.with_name(f"damaged-{time.strftime('%Y%m%dT%H%M%S')}-{time.time_ns() % 10**9}-{what}")


def finish_interrupted(path: Path) -> None:
    """Complete a salvage that was killed between its two renames."""
    if _rebuilt(path).exists() and not path.exists():
        _rebuilt(path).rename(path)


def salvage(path: Path) -> Path:
    """Replace the spool, which must be closed, by its readable rows. Returns where the old one went."""
    rebuilt, aside = _rebuilt(path), aside_path(path, path.name)
    for suffix in ("", "-wal", "-shm"):
        Path(f"{rebuilt}{suffix}").unlink(missing_ok=True)
    spool_file.connect(rebuilt).close()
    with closing(_open_damaged(path, rebuilt)) as damaged, closing(spool_file.connect(rebuilt)) as fresh:
        tables = fresh.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        with spool_file.transaction(fresh):
            for (table,) in tables.fetchall():
                columns = [column[1] for column in fresh.execute(f"PRAGMA table_info({table})")]
                for row in _readable_rows(damaged, table, columns[0]):
                    with suppress(sqlite3.IntegrityError, sqlite3.ProgrammingError):
                        fresh.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(columns))})", row)
            fresh.execute("DELETE FROM queue WHERE batch NOT IN (SELECT id FROM batches)")
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    rebuilt.rename(path)
    return aside


def _rebuilt(path: Path) -> Path:
    return path.with_name(f"{path.name}.rebuilt")


def _open_damaged(path: Path, empty_spool: Path) -> sqlite3.Connection:
    # Every spool's first page holds the same schema, so an empty one's stands in for it.
    first_page = bytearray(empty_spool.read_bytes()[: spool_file.PAGE_BYTES])
    first_page[28:32] = bytes(4)  # a size of 0 tells SQLite to go by the file's length
    with path.open("r+b") as file:
        file.write(first_page)
    connection = sqlite3.connect(path, isolation_level=None)
    with suppress(sqlite3.DatabaseError):
        connection.execute("PRAGMA writable_schema = ON")  # makes SQLite read on past faults
    return connection


def _readable_rows(damaged: sqlite3.Connection, table: str, key: str) -> Iterator[tuple[Any, ...]]:
    """Read from each end up to a fault, then step over it by asking for rows one by one. May repeat rows."""
    for direction, step in (("ASC", 1), ("DESC", -1)):
        edge = 0
        with suppress(*_UNREADABLE):
            for row in damaged.execute(f"SELECT * FROM {table} ORDER BY {key} {direction}"):
                edge = row[0]
                yield row
            return
        for number in count(edge + step, step) if key == "id" else ():
            if abs(number - edge) > _MOST_MISSES:
                break
            with suppress(*_UNREADABLE):
                for row in damaged.execute(f"SELECT * FROM {table} WHERE id = ?", [number]):
                    edge = number
                    yield row
