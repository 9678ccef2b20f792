"""Sealed batches, and the rows that they become."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b
from itertools import islice
from typing import NamedTuple

import msgspec

from spystats.sdk.keys import PARTS, PERCENTILES, Kind, part_key, stat_key
from spystats.sdk.operations import Operation
from spystats.sdk.series import Series, series_fields, storage_order
from spystats.sdk.sketch import Sketch, encode_members
from spystats.sdk.tally import Description, Tally

MAX_BATCH_ROWS = 5_000
MAX_BATCH_BYTES = 2**20
MAX_BATCH_OPERATIONS = 2_000
_SORTED_RUN = 25_000
"""A longer sort would keep the GIL from the event loop for too long."""


class Row(NamedTuple):
    """A row of `spy_stats` without its id, and then the kind of its key."""

    stat_time: datetime
    stat_key: str
    server: str | None
    world: str | None
    chunk_x: int | None
    chunk_z: int | None
    uuid: str | None
    numeric_value: float | None
    string_value: str | None
    kind: Kind


class Entry(msgspec.Struct, array_like=True, gc=False):
    """One series' result: a row, or an observation's seven. It is stored whole or not at all."""

    kind: Kind
    series: Series
    time: int
    value: float | None
    sketch: bytes = b""
    """An observation's sketch, or the hashes of a distinct count's members."""

    @property
    def row_count(self) -> int:
        return len(PARTS) if self.kind == "observe" else 1


class Batch(msgspec.Struct, omit_defaults=True):
    """What a sink is asked to store. A retry brings the same `id` and the same rows."""

    id: str
    entries: list[Entry]
    events: int = 0
    ordered: bool = False
    """No other batch may overtake this one, nor be overtaken by it."""
    descriptions: Mapping[str, Description] = {}
    """Units and meanings by key, as known at the time of delivery."""
    operations: list[Operation] = []
    """Changes to tracked things and distributions. A batch that has them is ordered and has no entries."""

    @property
    def size(self) -> int:
        """How many parts it can be split into."""
        return len(self.entries) + len(self.operations)

    @property
    def row_count(self) -> int:
        """An operation counts as a row."""
        return sum(entry.row_count for entry in self.entries) + len(self.operations)

    def names(self) -> list[tuple[str, Kind]]:
        """Each full name in the batch with each kind that it is used as."""
        return list(dict.fromkeys((series_fields(entry.series)[0], entry.kind) for entry in self.entries))

    def rows(self, key_for: Callable[[str, Kind], str] = lambda name, _: stat_key(name)) -> list[Row]:
        """The batch's rows. `key_for` gives the `stat_key` for a name and kind."""
        rows = []
        new = tuple.__new__  # Row's own constructors are written in Python
        for entry in self.entries:
            name, server, world, x, z, uuid, string = series_fields(entry.series)
            time, kind = utc(entry.time), entry.kind
            key = key_for(name, kind)
            if kind != "observe":
                rows.append(new(Row, (time, key, server, world, x, z, uuid, entry.value, string, kind)))
                continue
            sketch = Sketch.decode(entry.sketch)
            values = (sketch.count, sketch.sum, sketch.min, sketch.max, *sketch.quantiles(PERCENTILES.values()))
            for part, value in zip(PARTS, values, strict=True):
                rows.append(new(Row, (time, part_key(key, part), server, world, x, z, uuid, value, string, kind)))
        return rows

    def split(self, parts: int) -> list["Batch"]:
        """The same entries in smaller batches, whose ids follow from this one's."""
        total = self.size
        size = -(-total // parts)
        return [
            Batch(
                blake2b(f"{self.id}/{first}".encode(), digest_size=16).hexdigest(),
                self.entries[first : first + size],
                share(self.events, first, min(first + size, total), total),
                self.ordered,
                operations=self.operations[first : first + size],
            )
            for first in range(0, total, size)
        ]


@lru_cache(maxsize=1024)
def utc(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def share(events: int, first: int, stop: int, entries: int) -> int:
    """The events that go with some of the entries, such that all the shares add up."""
    return events * stop // entries - events * first // entries


def batches(tallies: list[Tally], *, ordered: bool = False) -> Iterator[Batch]:
    """Seal tallies, whose totals and gauge changes are already resolved."""
    events, total = sum(tally.events for tally in tallies), sum(map(len, tallies))
    done = 0
    operations = [operation for tally in tallies for operation in tally.operations]
    while some := operations[done : done + MAX_BATCH_OPERATIONS]:
        yield Batch(os.urandom(16).hex(), [], share(events, done, done + len(some), total), True, operations=some)
        done += len(some)
    for entries in _capped(entry for tally in tallies for entry in _entries(tally)):
        in_order = ordered and any(entry.kind == "gauge" for entry in entries)
        yield Batch(os.urandom(16).hex(), entries, share(events, done, done + len(entries), total), in_order)
        done += len(entries)


def _entries(tally: Tally) -> Iterator[Entry]:
    start = int(tally.start)
    # In sorted order neighbouring rows share index pages.
    counts = iter(tally.counts.items())
    while run := list(islice(counts, _SORTED_RUN)):
        for series, count in sorted(run, key=lambda item: storage_order(item[0])):
            yield Entry("count", series, start, count)
    for series, time, value in tally.samples:
        yield Entry("gauge", series, int(time), value)
    for series, (time, value, _) in tally.gauges.items():
        yield Entry("gauge", series, int(time), value)
    for series, observed in tally.observations.items():
        yield Entry("observe", series, start, None, observed.sketch().encode())
    for series, members in tally.members.items():
        yield Entry("distinct", series, start, float(len(members)), encode_members(members))
    for series, time, recorded in tally.records:
        yield Entry("record", series, int(time), recorded)


def _capped(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    taken: list[Entry] = []
    rows = size = 0
    for entry in entries:
        taken.append(entry)
        row_count = entry.row_count
        rows += row_count
        size += len(entry.series) * row_count + len(entry.sketch)
        if rows >= MAX_BATCH_ROWS or size >= MAX_BATCH_BYTES:
            yield taken
            taken, rows, size = [], 0, 0
    if taken:
        yield taken
