import argparse
import math
import re
import sys
from datetime import date, timedelta
from decimal import Decimal

from spystats.agent.commands._database import add_database_options, add_format_option, target
from spystats.agent.commands._output import print_rows
from spystats.db import Database, DatabaseError, Result
from spystats.db.dialect import MYSQL
from spystats.sdk import SpystatsError

# A read-only transaction doesn't stop statements such as SET GLOBAL, or DDL that first ends it.
_READS = re.compile(
    r"(?:\s|\(|--[^\n]*\n|#[^\n]*\n|/\*(?!M?!).*?\*/)*+(?:SELECT|WITH|SHOW|EXPLAIN|DESC|DESCRIBE|VALUES|TABLE|PRAGMA)\b",
    re.IGNORECASE | re.DOTALL,
)
_WRITES_A_FILE = re.compile(r"\bINTO\b.*\b(?:OUTFILE|DUMPFILE)\b", re.IGNORECASE | re.DOTALL)
_QUOTED = re.compile(r"'(?:[^'\\]|\\.)*'", re.DOTALL)
_READ_ONLY = "`spystats sql` only reads, unless it is given --write"
_READ_ONLY_TRANSACTION = 1792


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "statement", nargs="?", default="-", help="one statement (default: read it from standard input)"
    )
    parser.add_argument("--write", action="store_true", help="allow a statement that changes something")
    add_format_option(parser)
    add_database_options(parser)


def run(arguments: argparse.Namespace) -> int:
    statement = (_from_standard_input() if arguments.statement == "-" else arguments.statement).strip()
    if not statement:
        raise SpystatsError("the statement is empty")
    if not arguments.write and (not _READS.match(statement) or _WRITES_A_FILE.search(_QUOTED.sub("", statement))):
        raise SpystatsError(f"{_READ_ONLY}; it takes SELECT, WITH, SHOW and EXPLAIN")
    result = target(arguments).run(lambda database: _run(database, statement, arguments.write))
    if not result.columns:
        print(f"Rows changed: {max(result.changed, 0):,}")
        return 0
    rows = [list(map(_plain, row)) for row in result.rows]
    # Two columns of one name would be one member in JSON.
    names = [f"{name}_{at + 1}" if name in result.columns[:at] else name for at, name in enumerate(result.columns)]
    print_rows(names, rows, arguments.format)
    return 0


def _from_standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SpystatsError("standard input is not UTF-8 text") from None


async def _run(database: Database, statement: str, write: bool) -> Result:
    try:
        async with (database.session if write else database.snapshot)(timeout=math.inf) as session:
            if session.dialect is MYSQL:
                # The server's own mode, so that a statement means what it does in any other client.
                await session.execute("SET sql_mode = DEFAULT")
            return await session.run(statement)
    except DatabaseError as error:
        if not write and (error.code == _READ_ONLY_TRANSACTION or "readonly database" in str(error)):
            raise SpystatsError(_READ_ONLY) from None
        raise


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    return str(value) if isinstance(value, (date, timedelta)) else value
