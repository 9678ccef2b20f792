"""Putting operations in the order of their calls, though agents deliver them in any.

Each thing and distribution has a log of its recent operations. One that arrives late is applied, and then those that
should have followed it are applied again.
"""

import os
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter, methodcaller
from typing import NamedTuple

import msgspec

from spystats.db import Database, Session
from spystats.db.erase import Newer
from spystats.db.thing_tables import CHANGES
from spystats.sdk.entries import Entry
from spystats.sdk.operations import (
    Change,
    Clear,
    Erase,
    Increment,
    Operation,
    SetValue,
    Wrote,
    digest_of,
    digest_of_series,
    stamp_now,
)

_DAY = 86_400 * 10**6
_KEPT = 30 * _DAY
_SWEEP_AT_ONCE = 5_000
_SWEEP_ROUNDS = 40
_KEY = ["subject", "stamp", "batch"]
_by_stamp = attrgetter("stamp")


class _RowsFollow(msgspec.Struct, array_like=True, tag="rows"):
    """A thing's rows past these ids were recorded as late as `stamp`."""

    stamp: int
    last_row: int
    last_sketch: int


_Logged = Change | _RowsFollow
_decode = msgspec.msgpack.Decoder(list[_Logged]).decode


class Replay(NamedTuple):
    changes: list[Change]
    """What to apply, in order."""
    erased: list[tuple[Erase, Newer | None]]
    """The things whose rows go, each with the rows that were recorded after its deletion."""


class ChangeLog:
    """For one batch, inside its transaction: `replay`, apply that, then `save`."""

    def __init__(self, session: Session, operations: Sequence[Operation]) -> None:
        self._session = session
        self._new: dict[str, list[Change]] = defaultdict(list)
        self._wrote: dict[str, int] = {}
        self._deleted: dict[str, int] = {}
        for operation in sorted(operations, key=_by_stamp):
            if isinstance(operation, Wrote):
                self._wrote |= dict.fromkeys((digest.hex() for digest in operation.digests), operation.stamp)
            else:
                self._new[digest_of(operation).hex()].append(operation)

    async def replay(self) -> Replay:
        earliest = min((new[0].stamp for new in self._new.values()), default=0)
        logged, replay = await _logged_after(self._session, self._new, earliest), Replay([], [])
        for subject, new in self._new.items():
            later = [entry for entry in logged[subject] if entry.stamp > new[0].stamp]
            again = [_named_like(new[0], entry) for entry in later if not isinstance(entry, _RowsFollow)]
            replay.changes.extend(_merged(again, new))
            deletions = [change for change in (*again, *new) if isinstance(change, (Erase, Clear))]
            if not deletions:
                continue
            last = max(deletions, key=_by_stamp)
            self._deleted[subject] = last.stamp
            if isinstance(last, Erase) and any(isinstance(change, Erase) for change in new):
                rows = [entry for entry in later if isinstance(entry, _RowsFollow) and entry.stamp > last.stamp]
                first = min(rows, key=attrgetter("last_row", "last_sketch"), default=None)
                spared = Newer(first.last_row, first.last_sketch, last.stamp // 10**6) if first else None
                replay.erased.append((last, spared))
        return replay

    async def save(self) -> None:
        session = self._session
        for subject, stamp in sorted(self._deleted.items()):
            await session.execute(f"DELETE FROM {CHANGES.name} WHERE subject = '{subject}' AND stamp < {stamp}")
        entries: dict[str, list[_Logged]] = defaultdict(list)
        for subject, new in self._new.items():
            entries[subject] += [_named_like(None, change) for change in new]
        if self._wrote:
            ends = (f"(SELECT COALESCE(MAX(id), 0) FROM {table})" for table in ("spy_stats", "spy_sketches"))
            [last_ids] = await session.fetch(f"SELECT {', '.join(ends)}")
            for subject, stamp in self._wrote.items():
                entries[subject].append(_RowsFollow(stamp, *last_ids))
        rows, batch = [], int.from_bytes(os.urandom(7))
        for subject, its in sorted(entries.items()):
            if kept := [entry for entry in its if entry.stamp >= self._deleted.get(subject, 1)]:
                rows.append((subject, max(map(_by_stamp, kept)), batch, zlib.compress(msgspec.msgpack.encode(kept))))
        await session.insert(CHANGES.name, list(CHANGES.columns), rows, session.dialect.on_conflict(_KEY))


async def deleted_since(session: Session, entries: Sequence[Entry]) -> set[int]:
    """The positions of the entries whose things were deleted later, such as through another agent."""
    subjects = {entry.series: digest_of_series(entry.series).hex() for entry in entries if entry.stamp}
    if not subjects:
        return set()
    logged = await _logged_after(session, set(subjects.values()), min(entry.stamp for entry in entries if entry.stamp))
    deleted = {
        subject: max((some.stamp for some in its if isinstance(some, Erase)), default=0)
        for subject, its in logged.items()
    }
    return {
        at for at, entry in enumerate(entries) if entry.stamp and entry.stamp < deleted.get(subjects[entry.series], 0)
    }


async def _logged_after(session: Session, subjects: Collection[str], earliest: int) -> dict[str, list[_Logged]]:
    # One server queues a subject's writers on its row for stamp 0; a cluster fails the later commit.
    turns = [(subject, 0, 0, os.urandom(8)) for subject in sorted(subjects)]
    await session.insert(CHANGES.name, list(CHANGES.columns), turns, session.dialect.on_conflict(_KEY, ["changes"]))
    select = f"SELECT subject, stamp, changes FROM {CHANGES.name} WHERE stamp > {earliest} AND subject"
    rows = await session.fetch_in(select, subjects)
    # A stamp from the future shows that some clock is wrong, and then the order of arrival is the best there is.
    now, logged = stamp_now(), defaultdict[str, list[_Logged]](list)
    untrusted = {subject for subject, stamp, _ in rows if stamp > now}
    for subject, _, changes in rows:
        if subject not in untrusted:
            logged[subject] += _decode(zlib.decompress(changes))
    return logged


async def forget(session: Session, distributions: Iterable[str]) -> None:
    subjects = sorted(digest_of(Clear(name)).hex() for name in distributions)
    await session.fetch_in(f"DELETE FROM {CHANGES.name} WHERE subject", subjects)


async def sweep_log(database: Database) -> None:
    now = stamp_now()
    for start, stop in ((0, now - _KEPT), (now + _DAY, 2**63 - 1)):
        due = f"FROM {CHANGES.name} WHERE stamp BETWEEN {start} AND"
        for _ in range(_SWEEP_ROUNDS):
            oldest = f"SELECT stamp {due} {stop} ORDER BY stamp LIMIT {_SWEEP_AT_ONCE}"
            [(last,)] = await database.fetch(f"SELECT MAX(stamp) FROM ({oldest}) AS oldest")
            if last is None:
                break
            await database.transact(methodcaller("execute", f"DELETE {due} {last}"))


def _merged(again: Sequence[Change], new: Sequence[Change]) -> Iterator[Change]:
    """An increment that is stored already is repeated only after something that wipes it out."""
    repeated, deleted, overwritten = set(map(id, again)), False, set()
    for change in sorted([*again, *new], key=_by_stamp):
        if isinstance(change, (Erase, Clear)):
            deleted = True
        elif isinstance(change, SetValue) and not change.is_change:
            overwritten.add(change.name)
        adds = isinstance(change, Increment) or (isinstance(change, SetValue) and change.name not in overwritten)
        if deleted or not adds or id(change) not in repeated:
            yield change


def _named_like(model: Change | None, change: Change) -> Change:
    """The log holds no ids, so that a deleted thing leaves none behind."""
    fields = ["distribution"] if isinstance(change, (Increment, Clear)) else ["kind", "thing"]
    return msgspec.structs.replace(change, **{field: getattr(model, field, "") for field in fields})
