"""One pass of all the work that keeps queries fast and tables small."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from spystats.db import Database, DatabaseError, Failure
from spystats.query import rollups
from spystats.query.calendar import HOUR
from spystats.query.keeper import LEASE_SECONDS, Keeper
from spystats.query.plan import Span, floor_to
from spystats.query.settings import RetentionRule, RollupSettings

_RELEASE_SECONDS = 2


class Outcome(NamedTuple):
    hours_built: int
    rows_expired: int
    horizon: int


async def catch_up(
    database: Database,
    retention: Sequence[RetentionRule] = (),
    *,
    settle: float = RollupSettings.settle,
    recache: Span | None = None,
    progress: rollups.Progress | None = None,
    now: float | None = None,
) -> Outcome:
    """Bring the rollups up to date and apply retention. It may be stopped at any moment, or run by many at once."""
    now = time.time() if now is None else now
    async with _releasing(database):
        keeper, horizon = await Keeper.of(database), floor_to(now - settle, HOUR)
        await rollups.mark_late_rows(keeper, horizon)
        if recache:
            await rollups.mark_range(keeper, recache)
        await rollups.advance(keeper, horizon)
        built, expired = await rollups.build(keeper, progress), 0
        if retention:
            from spystats.query.retention import expire

            expired = await expire(keeper, retention, now)
            if any(rule.rollups for rule in retention):
                built += await rollups.build(keeper)
    return Outcome(built, expired, await keeper.horizon())


@asynccontextmanager
async def _releasing(database: Database) -> AsyncIterator[None]:
    """Gives the lease up however the pass ends. If the database is gone too, the lease runs out by itself."""
    try:
        yield
    finally:
        with suppress(DatabaseError, TimeoutError):
            async with asyncio.timeout(_RELEASE_SECONDS):
                await _change_lease(database, 0, "busy_until <> 0")


async def claim(database: Database) -> bool:
    """False while someone else is at it. This only saves double work: nothing depends on it, or on clocks."""
    now = int(time.time())
    return await _change_lease(
        database, now + LEASE_SECONDS, f"ABS(busy_until - {now + LEASE_SECONDS}) > {LEASE_SECONDS}"
    )


async def _change_lease(database: Database, until: int, condition: str) -> bool:
    try:
        async with database.spare, database.transaction() as session:
            return bool(await session.execute(f"UPDATE spy_upkeep SET busy_until = {until} WHERE {condition}"))
    except DatabaseError as error:
        # Someone else holds the row, or no sink has made the tables yet.
        if error.failure not in (Failure.CONFLICT, Failure.MISSING_TABLE):
            raise
        return False
