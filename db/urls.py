"""Opening a database by its URL."""

from pathlib import Path

from spystats.db.database import Database
from spystats.db.mysql_settings import SCHEMES, MysqlSettings
from spystats.db.sqlite import SqliteDatabase
from spystats.sdk import ConfigError


def open_database(url: str, *, folder: Path | None = None, create: bool = False) -> Database:
    """The pool for a `mysql://…` or `sqlite:///…` URL. `create` allows a new SQLite file."""
    folder = folder or Path.cwd()
    if url.startswith(SCHEMES):
        return MysqlSettings.from_table({"url": url}, folder).database
    return SqliteDatabase(sqlite_path(url, folder), create=create)


def sqlite_path(url: str, folder: Path) -> Path:
    """Three slashes start a path relative to `folder`, and four an absolute one."""
    path = url.removeprefix("sqlite:///")
    if path in (url, ""):
        raise ConfigError(
            "expected mysql://user:password@host/database, sqlite:///relative.db or sqlite:////absolute.db"
        )
    return folder / path
