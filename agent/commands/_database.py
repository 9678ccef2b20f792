"""What the commands that work on the database share."""

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from spystats.agent.commands import add_config_option
from spystats.db import Database, open_database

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


def target(arguments: argparse.Namespace, *, create: bool = False) -> Target:
    """`create` allows a new SQLite file."""
    if arguments.db:
        return Target(open_database(arguments.db, create=create), None)
    from spystats.agent.config import load_config

    config = load_config(arguments.config)
    database = config.first_sql_sink()[1]
    if database.dialect.name == "sqlite":
        database = open_database(database.location, create=create)
    return Target(database, config)
