"""What `spystats migrate` does: the only code that alters a table."""

from typing import NamedTuple

from spystats.db import rollup_tables
from spystats.db.database import Session
from spystats.db.dialect import MYSQL
from spystats.db.expressions import Expressions
from spystats.db.schema import MIGRATIONS, VERSION, schema_version
from spystats.db.tables import COLLATION, STATS

_HERE = "table_schema = DATABASE()"


class Change(NamedTuple):
    summary: str
    statement: str
    is_view: bool = False


async def missing_tables(session: Session) -> list[str]:
    """Those that `ensure_schema` would create."""
    if await schema_version(session) == VERSION:
        return []
    there = await _tables(session)
    return [table.name for tables in MIGRATIONS for table in tables if table.name not in there]


async def pending_changes(session: Session, *, convert_charset: bool) -> list[Change]:
    there = await _tables(session)
    changes = [
        Change(f"create the view {name}", statement, is_view=True)
        for name, statement in rollup_tables.views(session.dialect).items()
        if name not in there
    ]
    if STATS.name not in there:
        return changes
    indexed = await _indexed_columns(session)
    for name, columns in STATS.indexes.items():
        if not any(f"{found}, ".startswith(f"{columns}, ") for found in indexed):
            online = f"ALTER TABLE spy_stats ADD INDEX {name} ({columns}), ALGORITHM=INPLACE, LOCK=NONE"
            statement = online if session.dialect is MYSQL else f"CREATE INDEX {name} ON spy_stats ({columns})"
            changes.append(Change(f"add the index {name} to spy_stats", statement))
    if convert_charset and session.dialect is MYSQL:
        # `spy_stats` goes last, so that a run that is cut short still shows as unfinished.
        names = [*(table.name for tables in MIGRATIONS for table in tables if table.like_stats), STATS.name]
        other = f"SELECT table_name FROM information_schema.columns WHERE {_HERE} AND collation_name <> '{COLLATION}'"
        unconverted = {name for (name,) in await session.fetch(other)}
        changes += [
            Change(
                f"convert {name} to {COLLATION}, which blocks writes to it meanwhile",
                f"ALTER TABLE {name} CONVERT TO CHARACTER SET utf8mb4 COLLATE {COLLATION}",
            )
            for name in names
            if name in unconverted
        ]
    return changes


async def narrow_charset(session: Session) -> str | None:
    """The charset of `spy_stats`, if it can't hold all text."""
    if STATS.name not in await _tables(session):
        return None
    charset = (await Expressions.of(session)).collation.partition("_")[0]
    return None if charset == "utf8mb4" else charset


async def _tables(session: Session) -> set[str]:
    mysql = f"SELECT table_name FROM information_schema.tables WHERE {_HERE}"
    return {
        name for (name,) in await session.fetch(mysql if session.dialect is MYSQL else "SELECT name FROM sqlite_master")
    }


async def _indexed_columns(session: Session) -> list[str]:
    """An index of the owner's making serves as well as ours, whatever its name."""
    rows = await session.fetch(
        "SELECT GROUP_CONCAT(column_name ORDER BY seq_in_index SEPARATOR ', ') FROM information_schema.statistics"
        f" WHERE {_HERE} AND table_name = 'spy_stats' GROUP BY index_name"
        if session.dialect is MYSQL
        else "SELECT (SELECT group_concat(name, ', ') FROM pragma_index_info(list.name))"
        " FROM pragma_index_list('spy_stats') AS list"
    )
    return [columns for (columns,) in rows]
