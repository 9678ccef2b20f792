import argparse
import sys
import time
from datetime import UTC

from spystats.agent.commands._database import add_database_options, target
from spystats.db import Database
from spystats.db.schema import ensure_schema
from spystats.query import QueryError
from spystats.query.settings import RollupSettings
from spystats.query.sources import utc_text
from spystats.query.times import END_OF_TIME, instant
from spystats.query.upkeep import Outcome, catch_up


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--recache", action="store_true", help="rebuild hours that are rolled up already")
    parser.add_argument("--since", metavar="TIME", help="with --recache: from this time, in UTC (default: all time)")
    parser.add_argument("--until", metavar="TIME", help="with --recache: up to this time")
    add_database_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.recache and (arguments.since or arguments.until):
        raise QueryError("--since and --until give the range for --recache")
    start, stop = (instant(end, time.time(), UTC) for end in (arguments.since or 0, arguments.until or END_OF_TIME))
    if start > stop:
        raise QueryError("--since is after --until")
    source = target(arguments)

    async def roll_up(database: Database) -> Outcome:
        await ensure_schema(database)
        return await catch_up(
            database,
            source.config.retention if source.config else (),
            settle=source.config.rollups.settle if source.config else RollupSettings.settle,
            recache=(start, stop) if arguments.recache else None,
            progress=_show_progress,
        )

    outcome = source.run(roll_up)
    expired = f" Raw rows expired: {outcome.rows_expired:,}." if outcome.rows_expired else ""
    print(f"Rolled up until {utc_text(outcome.horizon)}. Hours built: {outcome.hours_built:,}.{expired}")
    return 0


def _show_progress(done: int, total: int) -> None:
    end = "\r" if sys.stderr.isatty() and done < total else "\n"
    print(f"{done:,} of {total:,} hours ({done * 100 // total}%)", end=end, file=sys.stderr)
