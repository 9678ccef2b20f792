"""Cutting what a recorder held into batches of a bounded size, each meant for one of the agents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from zlib import crc32

from spystats.sdk.batch import share
from spystats.sdk.encoding import encode
from spystats.sdk.operations import Clear, Increment, announced, is_of_a_thing, thing_string
from spystats.sdk.series import Series, series_fields
from spystats.sdk.tally import OPERATIONS_START, Changes, Tally

MAX_PARCEL_BYTES = 256 * 1024
MAX_PARCEL_ENTRIES = 5_000

_MEMBERS_PER_ENTRY = 10_000
_DESCRIPTIONS_PER_PARCEL = 50
_FIELDS = ("operations", "counts", "gauges", "totals", "observations", "members", "records")
_LEVELS = ("gauges", "totals")

Part = tuple[str, list[Any]]
"""A tally's field, and some of its entries."""


class Parcel(NamedTuple):
    home: int
    """Which agent gets it, if that one is up. With its bits inverted, the batch waits for that agent."""
    events: int
    body: bytes | bytearray


def parcels(changes: Changes, agents: int, turn: int, stamp: int) -> Iterator[Parcel]:
    """Whatever depends on order has the same home in every process. The rest goes to the agent whose turn it is."""
    described = list(changes.descriptions.items())
    for first in range(0, len(described), _DESCRIPTIONS_PER_PARCEL):
        body = encode(Changes(descriptions=dict(described[first : first + _DESCRIPTIONS_PER_PARCEL])))
        yield from (Parcel(home, 0, body) for home in range(agents))
    tallies = sorted(filter(len, changes.tallies), key=lambda tally: tally.start)
    if not tallies:
        return
    # Erasing can leave a tally with events and no entries.
    tallies[0].events += changes.events - sum(tally.events for tally in tallies)
    by_home: dict[int, list[Tally]] = defaultdict(list)
    relative = {series for tally in tallies for series in _relative(tally)} if agents > 1 else set()
    for tally in tallies:
        for home, part in _by_home(tally, agents, turn, relative):
            by_home[home] += [part, *_spill_members(part)] if part.members else [part]
    for home, parts in by_home.items():
        yield from _pack(home, parts, MAX_PARCEL_ENTRIES, stamp)


def _pack(home: int, tallies: list[Tally], most: int, stamp: int) -> Iterator[Parcel]:
    for group, entries in _groups(tallies, most):
        ahead = announced((series for tally in group for series in tally.series()), stamp)
        changes = Changes([*group, Tally(OPERATIONS_START, operations=ahead)] if ahead else group)
        if len(body := encode(changes)) <= MAX_PARCEL_BYTES or entries == 1:
            yield Parcel(home, changes.events, body)
        else:
            yield from _pack(home, group, max(1, entries * MAX_PARCEL_BYTES // len(body) * 3 // 4), stamp)


def _groups(tallies: list[Tally], most: int) -> Iterator[tuple[list[Tally], int]]:
    """Runs of at most so many entries, in order, each with its number of them."""
    group: list[Tally] = []
    entries = 0
    for tally in tallies:
        for piece in [tally] if len(tally) <= most else _slices(tally, most):
            if entries + (size := len(piece)) > most:
                yield group, entries
                group, entries = [], 0
            group.append(piece)
            entries += size
    yield group, entries


def _slices(tally: Tally, most: int) -> Iterator[Tally]:
    parts = _parts(tally)
    return _divide(tally, ((field, all_[at : at + most]) for field, all_ in parts for at in range(0, len(all_), most)))


def _relative(tally: Tally) -> Iterator[Series]:
    """The series whose entries refer to a level, which only their home knows."""
    yield from (series for series, _, _ in tally.totals)
    yield from (series for series, (_, _, is_change) in tally.gauges.items() if is_change)


def _by_home(tally: Tally, agents: int, turn: int, relative: set[Series]) -> Iterable[tuple[int, Tally]]:
    if agents == 1:
        return [(0, tally)]
    parts: dict[tuple[int, str], list[Any]] = defaultdict(list)
    for field, entries in _parts(tally):
        for entry in entries:
            subject = _ordered_with(field, entry)
            home = (turn if subject is None else crc32(subject)) % agents
            parts[~home if field in _LEVELS and entry[0] in relative else home, field].append(entry)
    divided = _divide(tally, ((field, entries) for (_, field), entries in parts.items()))
    return zip((home for home, _ in parts), divided, strict=True)


def _ordered_with(field: str, entry: Any) -> bytes | None:
    """What an entry must stay in order with, if anything."""
    if field == "operations":
        return (entry.distribution if isinstance(entry, (Increment, Clear)) else thing_string(entry.thing)).encode()
    if is_of_a_thing(series := entry[0]):
        return (series_fields(series).string_value or "").encode()
    # An agent keeps the level that a gauge's change or a total's next reading refers to.
    return series if field in _LEVELS else None


def _spill_members(tally: Tally) -> list[Tally]:
    """Move most of each large set to tallies of its own. Sets merge again wherever they meet."""
    spilt = []
    for series, members in tally.members.items():
        while len(members) > _MEMBERS_PER_ENTRY:
            spilt.append(Tally(tally.start, members={series: {members.pop() for _ in range(_MEMBERS_PER_ENTRY)}}))
    return spilt


def _parts(tally: Tally) -> list[Part]:
    held = ((field, getattr(tally, field)) for field in _FIELDS)
    return [(field, list(entries.items()) if isinstance(entries, dict) else entries) for field, entries in held]


def _divide(tally: Tally, parts: Iterable[Part]) -> Iterator[Tally]:
    """A tally for each part, with its share of the events."""
    done, total = 0, len(tally)
    for field, entries in parts:
        piece = Tally(tally.start, share(tally.events, done, done + len(entries), total))
        setattr(piece, field, type(getattr(tally, field))(entries))
        done += len(entries)
        yield piece
