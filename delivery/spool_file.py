"""The spool's SQLite file: its tables, and who may open it."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spystats.sdk import SpystatsError

FORMAT = 2
FILE_NAME = "spool.db"
PAGE_BYTES = 4096

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE journal (id INTEGER PRIMARY KEY, events INT, body BLOB);
CREATE TABLE batches (id INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB);
CREATE TABLE queue (id INTEGER PRIMARY KEY, batch INT, sink TEXT, position INT, ordered INT,
    events INT, row_count INT, stored INT DEFAULT 0, refusal TEXT, UNIQUE (batch, sink));
CREATE INDEX deliverable ON queue (sink, position, batch) WHERE refusal IS NULL;
CREATE TABLE sinks (name TEXT PRIMARY KEY, destination TEXT) WITHOUT ROWID;
CREATE TABLE requests (id INTEGER PRIMARY KEY, key BLOB UNIQUE, digest BLOB, seen INT);
CREATE TABLE producers (name TEXT PRIMARY KEY, sequence INT, seen INT) WITHOUT ROWID;
CREATE TABLE states (name TEXT PRIMARY KEY, state BLOB) WITHOUT ROWID;
CREATE TABLE levels (name BLOB PRIMARY KEY, time REAL, value REAL, seen INT) WITHOUT ROWID;
CREATE TABLE descriptions (name TEXT PRIMARY KEY, unit TEXT, description TEXT) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class SpoolUnavailable(SpystatsError):
    """Nothing was written, because the spool is full or its disk fails. Try again later."""


def connect(path: Path | str) -> sqlite3.Connection:
    """Open the spool, creating it if it is new."""
    connection = sqlite3.connect(path, timeout=10, isolation_level=None)
    try:
        [(found,)] = connection.execute("PRAGMA user_version")
        if found > FORMAT:
            raise SpystatsError(
                f"{path} has format {found}, but this release knows only up to {FORMAT}; upgrade spystats"
            )
        if found == 0:
            connection.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF;"
            "PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -1024; PRAGMA temp_store = MEMORY"
        )
        if found == 0:
            connection.executescript(_SCHEMA)
        elif found < FORMAT:  # its bodies only gain fields, which an older release would pass over unread
            connection.execute(f"PRAGMA user_version = {FORMAT}")
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextmanager
def held(state_dir: Path) -> Iterator[None]:
    """Keep other agents out of the folder. The lock goes with the process, however that ends."""
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (state_dir / "lock").open("a")
    except OSError as error:
        raise SpystatsError(f"can't use the state folder {state_dir}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SpystatsError(f"another agent is using {state_dir}; give each its own state_dir") from None
        yield
