"""Cutting what a recorder held into batches of a bounded size, each meant for one of the agents."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

from spystats.sdk.batch import share
from spystats.sdk.encoding import encode
from spystats.sdk.operations import Clear, Increment, is_of_a_thing, thing_string
from spystats.sdk.series import Series, series_fields
from spystats.sdk.tally import Changes, Tally

MAX_PARCEL_BYTES = 256 * 1024
MAX_PARCEL_ENTRIES = 5_000

_ENTRY_BYTES = 40
_OPERATION_BYTES = 200
_MEMBERS_PER_ENTRY = 2_000
_DESCRIPTIONS_PER_PARCEL = 50


class Parcel(NamedTuple):
    home: int
    """Which agent gets it, if that one is up."""
    events: int
    body: bytes | bytearray


class _Entry(NamedTuple):
    field: str
    content: Any
    size: int
    home: int | None
    """None for an entry whose order does not matter, so that any agent will do."""


def parcels(changes: Changes, agents: int, turn: int) -> Iterator[Parcel]:
    """Whatever depends on order has the same home in every process. The rest goes to the agent whose turn it is."""
    tallies = sorted((tally for tally in changes.tallies if len(tally)), key=lambda tally: tally.start)
    described = list(changes.descriptions.items())
    for first in range(0, len(described), _DESCRIPTIONS_PER_PARCEL):
        body = encode(Changes(descriptions=dict(described[first : first + _DESCRIPTIONS_PER_PARCEL])))
        yield from (Parcel(home, 0, body) for home in range(agents))
    if not tallies:
        return
    # Erasing can leave a tally with events and no entries.
    tallies[0].events += changes.events - sum(tally.events for tally in tallies)
    if agents == 1 and sum(map(len, tallies)) <= MAX_PARCEL_ENTRIES:
        whole = Changes(tallies)
        if len(body := encode(whole)) <= MAX_PARCEL_BYTES:
            yield Parcel(0, whole.events, body)
            return
    packers = [_Packer(home) for home in range(agents)]
    for tally in tallies:
        entries = list(_entries(tally, agents))
        for index, entry in enumerate(entries):
            packer = packers[(turn if entry.home is None else entry.home) % agents]
            packer.add(tally.start, entry, share(tally.events, index, index + 1, len(entries)))
            if packer.is_full:
                yield packer.finish()
    yield from (packer.finish() for packer in packers if packer.entries)


class _Packer:
    def __init__(self, home: int) -> None:
        self._home = home
        self._tallies: list[Tally] = []
        self.entries = self._bytes = 0

    @property
    def is_full(self) -> bool:
        return self._bytes >= MAX_PARCEL_BYTES or self.entries >= MAX_PARCEL_ENTRIES

    def add(self, start: float, entry: _Entry, events: int) -> None:
        if not self._tallies or self._tallies[-1].start != start:
            self._tallies.append(Tally(start))
            self._bytes += _ENTRY_BYTES
        tally = self._tallies[-1]
        held = getattr(tally, entry.field)
        if isinstance(held, list):
            held.append(entry.content)
        elif entry.field == "members":
            held.setdefault(entry.content[0], set()).update(entry.content[1])
        else:
            held[entry.content[0]] = entry.content[1]
        tally.events += events
        self.entries += 1
        self._bytes += _ENTRY_BYTES + entry.size

    def finish(self) -> Parcel:
        changes = Changes(self._tallies)
        self._tallies, self.entries, self._bytes = [], 0, 0
        return Parcel(self._home, changes.events, encode(changes))


def _entries(tally: Tally, agents: int) -> Iterator[_Entry]:
    def home(series: Series, *, ordered: bool = False) -> int | None:
        if agents > 1 and is_of_a_thing(series):
            return crc32((series_fields(series).string_value or "").encode())
        return crc32(series) if ordered else None

    for operation in tally.operations:
        subject = operation.distribution if isinstance(operation, (Increment, Clear)) else thing_string(operation.thing)
        yield _Entry("operations", operation, _OPERATION_BYTES, crc32(subject.encode()))
    for series, value in tally.counts.items():
        yield _Entry("counts", (series, value), len(series), home(series))
    # An agent keeps the level that a gauge's change or a total's next reading refers to.
    for series, gauge in tally.gauges.items():
        yield _Entry("gauges", (series, gauge), len(series), home(series, ordered=True))
    for total in tally.totals:
        yield _Entry("totals", total, len(total[0]), home(total[0], ordered=True))
    for series, observed in tally.observations.items():
        yield _Entry("observations", (series, observed), len(series) + observed.size(), home(series))
    for series, members in tally.members.items():
        listed = list(members)
        for first in range(0, len(listed), _MEMBERS_PER_ENTRY):
            some = listed[first : first + _MEMBERS_PER_ENTRY]
            yield _Entry("members", (series, some), len(series) + 9 * len(some), None)
    for record in tally.records:
        yield _Entry("records", record, len(record[0]), None)
