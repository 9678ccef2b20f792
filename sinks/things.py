"""Applying operations on tracked things and distributions, inside their batch's transaction."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from spystats.db import Database, Session
from spystats.db.dialect import MYSQL
from spystats.db.erase import Newer, erase
from spystats.db.tables import Table
from spystats.db.thing_tables import DISTRIBUTIONS, MEMBERS, TAGS, VALUES
from spystats.sdk.operations import THING_TAG, Clear, Erase, Increment, Operation, SetTag, SetValue
from spystats.sinks.replay import ChangeLog, forget, sweep_log

# Reads hide an expired distribution at once. Its rows stay a while, so that late increments find it expired.
_SWEEP_AFTER_SECONDS = 600
_SWEEP_AT_ONCE = 200


async def apply_operations(session: Session, operations: Sequence[Operation]) -> None:
    """Folds them first, so that the statements are few however many operations there are."""
    log = ChangeLog(session, operations)
    changes, erased = await log.replay()
    await _change_things(session, [some for some in changes if not isinstance(some, (Increment, Clear))])
    await _erase_rows(session, erased)
    await _change_distributions(session, [some for some in changes if isinstance(some, (Increment, Clear))])
    await log.save()


async def sweep_expired(database: Database) -> None:
    expired = f"FROM {DISTRIBUTIONS.name} WHERE expires < {int(time.time()) - _SWEEP_AFTER_SECONDS}"

    async def sweep(session: Session) -> None:
        found = await session.fetch(f"SELECT distribution {expired} LIMIT {_SWEEP_AT_ONCE}{_for_update(session)}")
        for table in (MEMBERS, DISTRIBUTIONS):
            await session.fetch_in(f"DELETE FROM {table.name} WHERE distribution", [name for (name,) in found])
        await forget(session, (name for (name,) in found))

    if await database.fetch(f"SELECT 1 {expired} LIMIT 1"):
        await database.transact(sweep)
    await sweep_log(database)


async def _erase_rows(session: Session, erased: Iterable[tuple[Erase, Newer | None]]) -> None:
    together = defaultdict(list)
    for deletion, spared in erased:
        together[deletion.kind, spared].append(deletion.thing)
    for (kind, spared), things in together.items():
        await erase(session, [f"{kind}.*"], THING_TAG, things, spared)


async def _change_things(session: Session, operations: Sequence[SetValue | SetTag | Erase]) -> None:
    erased: dict[str, set[str]] = defaultdict(set)
    values: dict[tuple[str, str], dict[str, tuple[float, bool]]] = defaultdict(dict)
    tags: dict[tuple[str, str], dict[str, str | None]] = defaultdict(dict)
    for operation in operations:
        thing = operation.kind, operation.thing
        if isinstance(operation, Erase):
            erased[operation.kind].add(operation.thing)
            values.pop(thing, None)
            tags.pop(thing, None)
        elif isinstance(operation, SetTag):
            tags[thing][operation.name] = operation.value
        elif operation.is_change:
            so_far, is_change = values[thing].get(operation.name, (0.0, True))
            values[thing][operation.name] = (so_far + operation.value, is_change)
        else:
            values[thing][operation.name] = (operation.value, False)

    for kind, things in sorted(erased.items()):
        for table in (VALUES, TAGS):
            head = session.dialect.render(f"DELETE FROM {table.name} WHERE kind = %s AND thing", [kind])
            await session.fetch_in(head, sorted(things))

    written = [(*thing, name, *change) for thing, named in values.items() for name, change in named.items()]
    await _upsert(session, VALUES, (row[:-1] for row in written if not row[-1]))
    await _upsert(session, VALUES, (row[:-1] for row in written if row[-1]), add=True)

    tagged = [(*thing, name, value) for thing, named in tags.items() for name, value in named.items()]
    await _upsert(session, TAGS, (row for row in tagged if row[-1] is not None))
    untagged = defaultdict(list)
    for kind, thing_id, name, value in tagged:
        if value is None:
            untagged[kind, name].append(thing_id)
    for which, ids in sorted(untagged.items()):
        head = session.dialect.render(f"DELETE FROM {TAGS.name} WHERE kind = %s AND name = %s AND thing", which)
        await session.fetch_in(head, sorted(ids))


async def _change_distributions(session: Session, operations: Sequence[Increment | Clear]) -> None:
    names = sorted({operation.distribution for operation in operations})
    # Creating the rows first leaves each one to lock, so writers take turns.
    keep = session.dialect.on_conflict(["distribution"])
    await session.insert(DISTRIBUTIONS.name, ["distribution"], [(name,) for name in names], keep)
    head = f"SELECT distribution, expires FROM {DISTRIBUTIONS.name} WHERE distribution"
    stored: dict[str, int | None] = dict(await session.fetch_in(head, names, _for_update(session)))

    expiries, emptied = dict(stored), set()
    counts: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for operation in operations:
        name = operation.distribution
        expires = expiries.get(name)
        if isinstance(operation, Clear) or (expires is not None and expires <= operation.time):
            emptied.add(name)
            counts.pop(name, None)
            expiries[name] = expires = None
        if isinstance(operation, Increment):
            counts[name][operation.member] += operation.value
            expiries[name] = expires or operation.expires

    await session.fetch_in(f"DELETE FROM {MEMBERS.name} WHERE distribution", sorted(emptied))
    await session.fetch_in(f"DELETE FROM {DISTRIBUTIONS.name} WHERE distribution", sorted(emptied - counts.keys()))
    await _upsert(
        session, DISTRIBUTIONS, ((name, expiries[name]) for name in counts if expiries[name] != stored.get(name))
    )
    rows = ((name, member, count) for name, members in counts.items() for member, count in members.items())
    await _upsert(session, MEMBERS, rows, add=True)


async def _upsert(session: Session, table: Table, rows: Iterable[tuple[object, ...]], *, add: bool = False) -> None:
    """Set, or add to, the last column; the others are the key. One order for all writers avoids deadlocks."""
    *key, column = table.columns
    tail = session.dialect.on_conflict(key, [column])
    if add:
        tail = tail.replace(f"{column} = ", f"{column} = {table.name}.{column} + ")
    await session.insert(table.name, list(table.columns), sorted(rows), tail)


def _for_update(session: Session) -> str:
    return " FOR UPDATE" if session.dialect is MYSQL else ""
