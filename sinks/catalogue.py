"""Registering keys in `spy_keys`, which settles each name's kind for all agents."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from spystats.db import Database, Session
from spystats.sdk.keys import KEY_WIDTH, Kind, other_kind_key, stat_key
from spystats.sdk.tally import Description

_COLUMNS = ("stat_key", "name", "kind", "unit", "description")
_REMEMBERED_NAMES = 200_000


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[Kind, dict[str, str]] = defaultdict(dict)
        self._described: dict[str, dict[Kind, Description]] = {}

    async def keys(
        self, names: Sequence[str], kinds: Sequence[Kind], descriptions: Mapping[str, Description]
    ) -> list[str]:
        """The `stat_key` of each name, used as its kind. The first kind to arrive gets the plain name."""
        keys: list[Any] = list(map(dict.get, map(self._known.__getitem__, kinds), names))
        if None not in keys and descriptions.keys().isdisjoint(names):
            return keys
        unknown: dict[Kind, dict[str, str]] = defaultdict(dict)
        for name, kind, key in set(zip(names, kinds, keys, strict=True)):
            if not key or (name in descriptions and self._described.get(name, {}).get(kind) != descriptions[name]):
                unknown[kind][stat_key(name)] = name
        for kind in sorted(unknown, key=kinds.index):
            described = {name: descriptions[name] for name in unknown[kind].values() if name in descriptions}
            # A transaction to itself, so that no batch waits on another's catalogue locks.
            registered = await self._database.transact(_Registration(kind, unknown[kind], described).run)
            new = {name: key for key, name in registered.items()}
            self._remember(kind, new, described)
            keys = [
                new.get(name, key) if its == kind else key for name, its, key in zip(names, kinds, keys, strict=True)
            ]
        return keys

    def _remember(self, kind: Kind, keys: Mapping[str, str], described: Mapping[str, Description]) -> None:
        for name, description in described.items():
            self._described.setdefault(name, {})[kind] = description
        if sum(map(len, self._known.values())) > _REMEMBERED_NAMES:
            self._known.clear()
        self._known[kind] |= {name: key for name, key in keys.items() if len(name) <= 2 * KEY_WIDTH}


class _Registration:
    def __init__(self, kind: Kind, names: dict[str, str], descriptions: Mapping[str, Description]) -> None:
        self._kind = kind
        self._names = names
        self._descriptions = descriptions

    async def run(self, session: Session) -> dict[str, str]:
        """The names by the keys that they got."""
        names = dict(self._names)
        ours = session.dialect.render("kind = %s", [self._kind])
        if await _count(session, ours, names) < len(names):
            await self._insert(session, names)
            # A locking read sees a rival's row that committed after our snapshot began.
            latest = " LOCK IN SHARE MODE" if session.dialect.name == "mysql" else ""
            taken = await session.fetch_in(
                f"SELECT stat_key, kind FROM spy_keys WHERE NOT {ours} AND stat_key", names, latest
            )
            moved = {other_kind_key(names[key], self._kind, first_kind): names[key] for key, first_kind in taken}
            await self._insert(session, moved)
            for key, _ in taken:
                del names[key]
            names |= moved
        described = {key: name for key, name in names.items() if name in self._descriptions}
        await self._insert(session, described, replace=("unit", "description"))
        return names

    async def _insert(self, session: Session, names: Mapping[str, str], replace: tuple[str, ...] = ()) -> None:
        blank = Description()
        rows = [
            (key, name, self._kind, described.unit, described.description)
            for key, name in sorted(names.items())
            for described in [self._descriptions.get(name, blank)]
        ]
        await session.insert("spy_keys", _COLUMNS, rows, session.dialect.on_conflict(["stat_key"], replace))


async def _count(session: Session, condition: str, keys: Collection[str]) -> int:
    counts = await session.fetch_in(f"SELECT COUNT(*) FROM spy_keys WHERE {condition} AND stat_key", keys)
    return sum(count for (count,) in counts)
