"""Registering keys in `spy_keys`, which settles each name's kind for all agents."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from spystats.db import Database, Session
from spystats.sdk.keys import KEY_WIDTH, Kind, other_kind_key, stat_key
from spystats.sdk.tally import Description

Claim = tuple[str, Kind]
"""A name, and a kind that it is used as."""

_COLUMNS = ("stat_key", "name", "kind", "unit", "description")
_REMEMBERED_NAMES = 200_000


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._known: dict[Kind, dict[str, str]] = defaultdict(dict)
        self._described: dict[Claim, Description] = {}

    async def keys(self, claims: Collection[Claim], descriptions: Mapping[str, Description]) -> dict[Claim, str]:
        """The `stat_key` of each claim. The first kind to arrive gets the plain name."""
        keys = {}
        unknown: dict[Kind, dict[str, str]] = defaultdict(dict)
        for claim in claims:
            name, kind = claim
            key = self._known[kind].get(name)
            if key and (name not in descriptions or self._described.get(claim) == descriptions[name]):
                keys[claim] = key
            else:
                unknown[kind][stat_key(name)] = name
        for kind, names in unknown.items():
            described = {name: descriptions[name] for name in names.values() if name in descriptions}
            # A transaction to itself, so that no batch waits on another's catalogue locks.
            names = await self._database.transact(_Registration(kind, names, described).run)
            self._remember(kind, names, described)
            keys |= {(name, kind): key for key, name in names.items()}
        return keys

    def _remember(self, kind: Kind, names: Mapping[str, str], described: Mapping[str, Description]) -> None:
        self._described |= {(name, kind): description for name, description in described.items()}
        if sum(map(len, self._known.values())) > _REMEMBERED_NAMES:
            self._known.clear()
        self._known[kind] |= {name: key for key, name in names.items() if len(name) <= 2 * KEY_WIDTH}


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
