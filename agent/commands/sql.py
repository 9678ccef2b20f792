import argparse
import math
import re
import sys
from collections.abc import Sequence
from datetime import date, timedelta
from decimal import Decimal

from spystats.agent.commands._database import add_database_options, add_format_option, target
from spystats.agent.commands._output import print_rows
from spystats.db import Database, DatabaseError, Result
from spystats.db.dialect import MYSQL
from spystats.sdk import SpystatsError
from spystats.sdk.errors import excerpt

# A read-only transaction doesn't stop statements such as SET GLOBAL, or DDL that first ends it.
_READS = ("SELECT", "WITH", "SHOW", "EXPLAIN", "DESC", "DESCRIBE", "VALUES", "TABLE", "PRAGMA")
_FIRST_WORD = re.compile(r"(?:[ \t\r\n(]|--[^\n]*|#[^\n]*|/\*(?!M?!).*?\*/)*+(\w+|.?)", re.DOTALL)
_WRITES_A_FILE = re.compile(r"\bINTO\b.*\b(?:OUTFILE|DUMPFILE)\b", re.IGNORECASE | re.DOTALL)
# In one pass, since an apostrophe in a comment starts no text. The server runs what is in /*! … */.
_TEXT_OR_COMMENT = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:--(?=\s)|#)[^\n]*|/\*(?!M?!).*?\*/""", re.DOTALL
)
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
    text = _from_standard_input() if arguments.statement == "-" else arguments.statement
    # To a server a lone CR ends no comment, which would then swallow the next lines, such as a WHERE.
    statement = re.sub(r"\r(?!\n)", "\n", text).strip()
    _check(statement, arguments.write)
    result = target(arguments).run(lambda database: _run(database, statement, arguments.write))
    if not result.columns:
        print(f"Rows changed: {max(result.changed, 0):,}")
        return 0
    rows = [list(map(_plain, row)) for row in result.rows]
    print_rows(_all_different(result.columns), rows, arguments.format)
    return 0


def _check(statement: str, write: bool) -> None:
    first = _FIRST_WORD.findall(statement)[0]
    if not first:
        raise SpystatsError("the statement is empty" + (", but for comments" if statement else ""))
    if re.fullmatch(r"\S+\.sql", statement):
        raise SpystatsError(f"give a file on standard input: spystats sql < {statement}")
    if write:
        return
    if first.upper() not in _READS:
        raise SpystatsError(
            f"{_READ_ONLY}; it takes SELECT, WITH, SHOW and EXPLAIN, but this starts with {excerpt(first)}"
        )
    if _WRITES_A_FILE.search(_TEXT_OR_COMMENT.sub(" ", statement)):
        raise SpystatsError(f"{_READ_ONLY}, and this writes a file")


def _all_different(columns: Sequence[str]) -> list[str]:
    """Two columns of one name would be one member in JSON."""
    names: list[str] = []
    for place, name in enumerate(columns, 1):
        while name in names:
            name = f"{name}_{place}"
        names.append(name)
    return names


def _from_standard_input() -> str:
    try:
        text = sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SpystatsError("standard input is not UTF-8 text") from None
    if "\0" in text:
        raise SpystatsError("standard input holds null bytes; save the file as UTF-8")
    return text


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
        if database.dialect is not MYSQL and re.search("no such function|syntax error", str(error)):
            instead = ", where JSON_VALUE is JSON_EXTRACT" if "JSON_VALUE" in str(error).upper() else ""
            raise SpystatsError(f"{error}; this database is SQLite{instead}") from None
        raise


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    if isinstance(value, timedelta):  # a TIME, which may be negative or over a day
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        return f"{'-' if value.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{str(seconds)[5:]}"
    return str(value) if isinstance(value, date) else value
