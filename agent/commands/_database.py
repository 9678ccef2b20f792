"""What the commands that work on the database share."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from spystats.agent.commands import add_config_option
from spystats.db import Database, open_database
from spystats.db.sqlite import SqliteDatabase
from spystats.sdk import SpystatsError

if TYPE_CHECKING:
    from spystats.agent.config import Config

T = TypeVar("T")


class Target(NamedTuple):
    database: Database
    config: "Config | None"
    """None with `--db`."""

    def run(self, work: Callable[[Database], Awaitable[T]]) -> T:
        async def run() -> T:
            async with self.database:
                return await work(self.database)

        return asyncio.run(run())


def add_database_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    add_config_option(source)
    source.add_argument("--db", metavar="URL", help="mysql://… or sqlite:///…, in place of the config's first SQL sink")


def add_format_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", choices=["table", "csv", "json"], default="table")


def target(arguments: argparse.Namespace, *, create: bool = False, must_exist: bool = True) -> Target:
    """`create` allows a new SQLite file. Without `must_exist`, a missing one is left to the caller."""
    if arguments.db is not None:
        return Target(open_database(arguments.db, create=create), None)
    from spystats.agent.commands._config import load_part

    config = load_part(arguments.config, "sinks", "rollups", "retention")
    database = config.first_sql_sink()[1]
    if isinstance(database, SqliteDatabase):
        if must_exist and arguments.config is None and not database.path.exists():
            raise SpystatsError(f"there is no database at {database.path}; name yours with -c FILE or --db URL")
        database = SqliteDatabase(database.path, create=create)
    return Target(database, config)
