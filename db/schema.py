"""Creating the tables, and bringing them up to this release's version."""

from collections.abc import Sequence
from datetime import UTC, datetime

from spystats.db import rollup_tables, tables, thing_tables
from spystats.db.database import Database, Session
from spystats.db.dialect import MYSQL
from spystats.db.errors import DatabaseError, Failure
from spystats.db.expressions import Expressions
from spystats.db.marks import mark_hours
from spystats.db.views import create_view

MIGRATIONS: Sequence[Sequence[tables.Table]] = [
    [
        tables.SCHEMA,
        tables.STATS,
        tables.SKETCHES,
        tables.KEYS,
        tables.RECEIPTS,
        *thing_tables.TABLES,
        *rollup_tables.TABLES,
    ],
    [thing_tables.CHANGES, rollup_tables.DAILY_CHUNKS],
]
"""What each version adds. DDL commits by itself, so a migration must be safe to run twice."""

VERSION = len(MIGRATIONS)

_DDL_SECONDS = 120


async def schema_version(session: Session) -> int:
    """The database's version: 0 without our tables. One newer than this release is refused."""
    try:
        [(version,)] = await session.fetch("SELECT COALESCE(MAX(version), 0) FROM spy_schema")
    except DatabaseError as error:
        if error.failure is not Failure.MISSING_TABLE:
            raise
        return 0
    if version > VERSION:
        raise DatabaseError(
            f"the database has schema version {version}, but this release knows only up to {VERSION}; upgrade spystats"
        )
    return int(version)


async def ensure_schema(database: Database) -> None:
    """Create what is missing. It alters no table, and needs no DDL rights once all is there."""
    async with database.session() as session:
        found = await schema_version(session)
        if database.dialect is MYSQL:
            await _require_transactions(session)
    for version in range(found + 1, VERSION + 1):
        try:
            await database.transact(lambda session, to=version: _migrate(session, to), timeout=_DDL_SECONDS)  # type: ignore[misc]
        except DatabaseError as error:
            if error.failure is not Failure.DENIED:
                raise
            advice = "run `spystats migrate` once with an account that may create tables"
            raise DatabaseError(f"{error}; {advice}", error.failure, error.code) from None


async def _migrate(session: Session, version: int) -> None:
    for table in MIGRATIONS[version - 1]:
        collation = (await Expressions.of(session)).collation if table.like_stats else tables.COLLATION
        for statement in table.create(session.dialect, collation):
            await session.execute(statement)
    await session.insert(rollup_tables.UPKEEP.name, ["id"], [(1,)], session.dialect.on_conflict(["id"]))
    if rollup_tables.DAILY_CHUNKS in MIGRATIONS[version - 1]:
        # One marked hour has its day built again, now with chunks.
        days = await session.fetch(f"SELECT DISTINCT unix_time FROM {rollup_tables.DAILY_LABELS.name}")
        await mark_hours(session, dict.fromkeys(day for (day,) in days))
    for statement in rollup_tables.views(session.dialect).values():
        try:
            await create_view(session, statement)
        except DatabaseError as error:
            # Only people read the views, so `spystats migrate` can add them later.
            if error.failure is not Failure.DENIED:
                raise
    again = session.dialect.on_conflict(["version"])
    await session.insert("spy_schema", ["version", "applied_at"], [(version, datetime.now(UTC))], again)


async def _require_transactions(session: Session) -> None:
    for (engine,) in await session.fetch(
        "SELECT engine FROM information_schema.tables WHERE table_schema = DATABASE()"
        " AND table_name = 'spy_stats' AND engine IN ('MyISAM', 'Aria', 'MEMORY', 'ARCHIVE', 'CSV')"
    ):
        raise DatabaseError(
            f"spy_stats uses {engine}, which has no transactions, so a retry could count twice;"
            " run ALTER TABLE spy_stats ENGINE=InnoDB"
        )
