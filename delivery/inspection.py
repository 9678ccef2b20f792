"""Working on a spool from outside its agent, which may be running."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from spystats.delivery import spool_file
from spystats.delivery.backlog import Backlog
from spystats.sdk import SpystatsError


@contextmanager
def open_backlog(state_dir: Path, *, to_change: bool) -> Iterator[Backlog]:
    """One transaction on the backlog."""
    path = state_dir / spool_file.FILE_NAME
    if not path.exists():
        raise SpystatsError(f"there is no spool in {state_dir}; give the agent's config with -c")
    try:
        with closing(spool_file.connect(path)) as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if to_change else "BEGIN")
            yield Backlog(connection)
    except sqlite3.Error as error:
        raise SpystatsError(f"can't use {path}: {error}") from None
