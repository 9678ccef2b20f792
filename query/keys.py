"""Which keys there are, and which of them a question means."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from itertools import pairwise

import msgspec

from spystats.db.expressions import any_of
from spystats.db.rollup_tables import ARCHIVE, DAILY_LABELS
from spystats.db.tables import STATS
from spystats.query.calendar import DAY
from spystats.query.description import KeyInfo
from spystats.query.errors import UnknownKey
from spystats.query.plan import floor_to, plan
from spystats.query.reader import Reader
from spystats.query.sources import NUMBERS, Source, sources
from spystats.sdk.errors import excerpt
from spystats.sdk.keys import Kind, part_keys, stat_key

_CATALOGUE = "SELECT stat_key, name, kind, unit, description FROM spy_keys"


def is_glob(pattern: str) -> bool:
    return "*" in pattern or "?" in pattern


def matcher(patterns: Iterable[str], wildcards: str = "*?") -> Callable[[str], bool]:
    """True for a name that fits one of the globs. All but the wildcards stands for itself."""

    def translate(pattern: str) -> str:
        pieces = [re.escape(piece) for piece in pattern.split("*")]
        if "?" in wildcards:
            pieces = [piece.replace(r"\?", ".") for piece in pieces]
        # Atomic groups keep a pattern with many stars from backtracking for ever.
        middle = "".join(f"(?>.*?{piece})" for piece in pieces[1:-1])
        return pieces[0] + (f"{middle}.*{pieces[-1]}" if len(pieces) > 1 else "")

    fits = re.compile("|".join(map(translate, patterns)) or "(?!)", re.DOTALL).fullmatch
    return lambda name: fits(name) is not None


def stored_as(key: KeyInfo) -> list[str]:
    """The `stat_key`s of a key's rows."""
    return part_keys(key.stat_key) if key.kind == "observe" else [key.stat_key]


async def catalogue(reader: Reader, only: Iterable[str] | None = None) -> list[KeyInfo]:
    if not reader.has_schema:
        return []
    if only is None:
        rows = await reader.fetch(_CATALOGUE)
    else:
        rows = await reader.session.fetch_in(f"{_CATALOGUE} WHERE stat_key", only)
    return [
        KeyInfo(name if key == stat_key(name) else f"{name}:{key.rpartition(':')[2]}", key, *described)
        for key, name, *described in rows
    ]


async def all_keys(reader: Reader) -> list[KeyInfo]:
    ours = await catalogue(reader)
    return ours + others(ours, await last_days(reader))


async def resolve(
    reader: Reader, wanted: Sequence[str], kind: Kind | None = None, missing_ok: bool = False
) -> list[KeyInfo]:
    """The keys that some names and globs stand for."""
    suffixes = ["", f":{kind}", *([":counter"] if kind == "count" else [])] if kind else [""]
    names = [name + suffix for name in wanted for suffix in suffixes]
    listed = await catalogue(reader, {*names, *map(stat_key, names)})
    known = {key.stat_key: key for key in listed} | {key.key: key for key in listed}
    every: list[KeyInfo] | None = None
    found: dict[str, KeyInfo] = {}
    for name in wanted:
        fitting = [key for suffix in suffixes if (key := known.get(name + suffix)) and kind in (None, key.kind)]
        if not fitting and kind is None and not is_glob(name) and await has_rows(reader, [name]):
            fitting = [KeyInfo(name, name)]
        # Only a long name that two kinds share can't be looked up directly.
        if not fitting and (is_glob(name) or not missing_ok or len(name) > 50):
            every = every or await all_keys(reader)
            fits = matcher(name + suffix for suffix in suffixes)
            fitting = [key for key in every if fits(key.key) and kind in (None, key.kind)]
            if not fitting and not missing_ok:
                raise UnknownKey(_unknown(name, kind, [key.key for key in every]))
        for key in fitting:
            found[key.stat_key] = msgspec.structs.replace(key, key=_without(key.key, suffixes[1:], key))
    return list(found.values())


def _without(name: str, suffixes: Sequence[str], key: KeyInfo) -> str:
    """Asked for by kind, a key goes by its plain name."""
    return name.rpartition(":")[0] if key.stat_key.endswith(tuple(suffixes)) else name


def _unknown(name: str, kind: Kind | None, names: Sequence[str]) -> str:
    message = f"no {f'{kind} ' if kind else ''}key {'matches' if is_glob(name) else 'is called'} {excerpt(name)}"
    if not names:
        return f"{message}: nothing is stored yet"
    folded = {other.casefold(): other for other in names}
    bare = name.casefold().strip("*")
    # Comparing with each of thousands of keys would take a second.
    letters = set(pairwise(bare))
    likely = sorted(folded, key=lambda other: len(letters.symmetric_difference(pairwise(other))))
    near = get_close_matches(bare, likely[:50], 3) or sorted(other for other in folded if bare in other)[:3]
    if near:
        return f"{message}; did you mean {' or '.join(excerpt(folded[other]) for other in near)}?"
    return f"{message}; `spystats keys` lists them"


async def has_rows(reader: Reader, keys: Sequence[str], condition: str = "1 = 1") -> bool:
    where = f"{reader.sql.among('stat_key', keys)} AND {condition}"
    tables = [DAILY_LABELS, ARCHIVE, STATS] if reader.has_schema else [STATS] if reader.extent[1] else []
    for table in tables:
        if await reader.fetch(f"SELECT 1 FROM {table.name} WHERE {where} LIMIT 1"):
            return True
    return False


def others(ours: Iterable[KeyInfo], stored: Iterable[str]) -> list[KeyInfo]:
    """The keys of other writers, among some `stat_key`s."""
    taken = {stored_key for key in ours for stored_key in stored_as(key)}
    return [KeyInfo(key, key) for key in stored if key not in taken]


async def per_key(
    reader: Reader, start: int, aggregate: Callable[[Source], str], only: Sequence[str] | None
) -> list[tuple[str, int]]:
    """An aggregate for each `stat_key` in each table that has part of the time from `start` on."""
    stop = reader.extent[1]
    stop = max(stop, reader.horizon) if stop else 0
    chosen = plan(start, stop, None, await reader.coverage(start, stop))
    found: list[tuple[str, int]] = []
    for source in sources(NUMBERS, NUMBERS.rollups[0], chosen, reader.archived_until):
        during = any_of(reader.sql.during(source.table, *span) for span in source.spans)
        where = source.where(reader.sql, only) if only else during
        found += await reader.fetch(
            f"SELECT stat_key, {aggregate(source)} FROM {source.table.name} WHERE {where} GROUP BY stat_key"
        )
    return found


async def last_days(reader: Reader, only: Sequence[str] | None = None) -> dict[str, int]:
    def latest(source: Source) -> str:
        return reader.sql.seconds("MAX(stat_time)") if source.table is STATS else "MAX(unix_time)"

    times = await per_key(reader, floor_to(reader.extent[0], DAY), latest, only)
    return dict(sorted(times, key=lambda pair: pair[1]))
