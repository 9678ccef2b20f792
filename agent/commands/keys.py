import argparse
import math
from typing import Literal

import msgspec

from spystats.agent.commands._database import add_database_options, add_format_option, target
from spystats.agent.commands._output import print_rows
from spystats.query import QueryError, list_keys
from spystats.query.formats import to_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("search", nargs="?", default="", help="a glob, or text in a name or description")
    parser.add_argument("--key", metavar="NAME", help="only this key, with its dimensions and tags")
    parser.add_argument("--order", choices=["name", "busiest"], default="name")
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N")
    add_format_option(parser)
    add_database_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.limit is not None and arguments.limit < 1:
        raise QueryError("--limit must be at least 1")
    order: Literal["name", "busiest"] = arguments.order
    keys = target(arguments).run(
        lambda database: list_keys(
            database, arguments.search, key=arguments.key, order=order, limit=arguments.limit, timeout=math.inf
        )
    )
    if arguments.format == "json":
        print(to_json(keys))
        return 0
    columns = ["key", "kind", "unit", "recent_rows", "last_day", "description"]
    columns += ["dimensions", "tags"] if arguments.key else []
    rows = [[_plain(key[name]) for name in columns] for key in msgspec.to_builtins(keys)]
    print_rows(columns, rows, arguments.format)
    return 0


def _plain(value: object) -> object:
    return ",".join(value) if isinstance(value, list) else "" if value is None else value
