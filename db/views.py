"""Creating a view. Two `CREATE VIEW`s at once on different Galera nodes deadlock the whole cluster, for good."""

import asyncio
import random

from spystats.db.database import Session
from spystats.db.dialect import MYSQL
from spystats.db.errors import DatabaseError, Failure

_ALREADY_THERE = 1050

# A row for version 0 is the lock, since GET_LOCK holds on one node only. A dead holder's runs out.
_TAKE = "INSERT INTO spy_schema (version, applied_at) VALUES (0, UTC_TIMESTAMP())"
_RELEASE = "DELETE FROM spy_schema WHERE version = 0"
_RELEASE_IF_STALE = f"{_RELEASE} AND applied_at < UTC_TIMESTAMP() - INTERVAL 60 SECOND"


async def create_view(session: Session, statement: str) -> None:
    """It may exist already. On MySQL, the session must not be inside a transaction."""
    clustered = session.dialect is MYSQL and ("wsrep_on", "ON") in await session.fetch("SHOW VARIABLES LIKE 'wsrep_on'")
    while clustered and not await _went_through(session, _RELEASE_IF_STALE, _TAKE):
        await asyncio.sleep(random.uniform(0.05, 0.3))
    failure = None
    try:
        await session.execute(statement)
    except DatabaseError as error:
        if error.failure is Failure.UNAVAILABLE:
            raise  # the statement may still be running, so the lock stays
        failure = error
    while clustered and not await _went_through(session, _RELEASE):
        await asyncio.sleep(0.05)
    if failure and failure.code != _ALREADY_THERE:
        raise failure


async def _went_through(session: Session, *statements: str) -> bool:
    try:
        for statement in statements:
            await session.execute(statement)
    except DatabaseError as error:
        if error.failure not in (Failure.DUPLICATE, Failure.CONFLICT):
            raise
        return False
    return True
