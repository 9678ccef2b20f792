import argparse
import math

from spystats.agent.commands._database import add_database_options, target
from spystats.db import Database
from spystats.db.changes import missing_tables, narrow_charset, pending_changes
from spystats.db.schema import ensure_schema
from spystats.db.sqlite import SqliteDatabase
from spystats.db.views import create_view


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="print the changes and make none")
    parser.add_argument(
        "--convert-charset",
        action="store_true",
        help="also make an adopted spy_stats utf8mb4, which copies it and blocks writes meanwhile",
    )
    add_database_options(parser)


def run(arguments: argparse.Namespace) -> int:
    source = target(arguments, create=not arguments.dry_run, must_exist=False)
    if arguments.dry_run and isinstance(source.database, SqliteDatabase) and not source.database.path.exists():
        print(f"would create {source.database.path}")
    else:
        source.run(lambda database: _migrate(database, arguments.dry_run, arguments.convert_charset))
    return 0


async def _migrate(database: Database, dry_run: bool, convert_charset: bool) -> None:
    will = "would" if dry_run else "going to"
    async with database.session() as session:
        tables = await missing_tables(session)
    if tables:
        print(f"{will} create the tables {', '.join(tables)}", flush=True)
    if not dry_run:
        await ensure_schema(database)
    async with database.session(timeout=math.inf) as session:
        changes = await pending_changes(session, convert_charset=convert_charset)
        for change in changes:
            print(f"{will} {change.summary}:\n  {change.statement};", flush=True)
            if not dry_run:
                await (create_view(session, change.statement) if change.is_view else session.execute(change.statement))
        if not convert_charset and (charset := await narrow_charset(session)):
            print(f"spy_stats is {charset}, so rows with other characters are set aside; see --convert-charset")
    if not (dry_run and (tables or changes)):
        print(f"{database.location} is up to date")
