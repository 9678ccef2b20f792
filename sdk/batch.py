"""Sealing tallies into batches."""

import os
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import chain, islice

import msgspec

from spystats.sdk.entries import Entry, EntryColumns, Row
from spystats.sdk.keys import PARTS, stat_key
from spystats.sdk.operations import Operation
from spystats.sdk.series import storage_order
from spystats.sdk.sketch import encode_members
from spystats.sdk.tally import Description, Tally

__all__ = ["Batch", "Row", "batches", "share"]

MAX_BATCH_ROWS = 5_000
MAX_BATCH_BYTES = 2**20
MAX_BATCH_OPERATIONS = 2_000
_SORTED_RUN = 25_000
"""A longer sort would keep the GIL from the event loop for too long."""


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
        observations = [entry.kind for entry in self.entries].count("observe")
        return self.size + observations * (len(PARTS) - 1)

    def rows(self) -> list[Row]:
        columns = EntryColumns(self.entries)
        return list(map(Row, *columns.stats(list(map(stat_key, columns.names)))))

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


def share(events: int, first: int, stop: int, entries: int) -> int:
    """The events that go with some of the entries, such that all the shares add up."""
    return events * stop // entries - events * first // entries


def batches(tallies: list[Tally], *, ordered: bool = False) -> Iterator[Batch]:
    """Seal tallies as `Windows.cut` gives them."""
    events, total = sum(tally.events for tally in tallies), sum(map(len, tallies))
    done = 0
    operations = [operation for tally in tallies for operation in tally.operations]
    while some := operations[done : done + MAX_BATCH_OPERATIONS]:
        yield Batch(os.urandom(16).hex(), [], share(events, done, done + len(some), total), True, operations=some)
        done += len(some)
    for entries in _capped(chain.from_iterable(map(_entries, tallies))):
        in_order = ordered and any(entry.kind == "gauge" for entry in entries)
        yield Batch(os.urandom(16).hex(), entries, share(events, done, done + len(entries), total), in_order)
        done += len(entries)


def _entries(tally: Tally) -> Iterator[Entry]:
    def stamped(entry: Entry) -> Entry:
        _, entry.stamp = tally.stamps.get(entry.series, (0, 0))
        return entry

    entries = chain.from_iterable(_runs(tally))
    return map(stamped, entries) if tally.stamps else entries


def _runs(tally: Tally) -> Iterator[Iterable[Entry]]:
    """Counts are sorted, so that neighbouring rows share index pages."""
    start, counts, series = int(tally.start), tally.counts, iter(tally.counts)
    while run := sorted(islice(series, _SORTED_RUN), key=storage_order):
        yield [Entry("count", one, start, counts[one]) for one in run]
    yield _other_entries(tally)


def _other_entries(tally: Tally) -> Iterator[Entry]:
    start = int(tally.start)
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
        row_count = len(PARTS) if entry.kind == "observe" else 1
        rows += row_count
        size += len(entry.series) * row_count + len(entry.sketch)
        if rows >= MAX_BATCH_ROWS or size >= MAX_BATCH_BYTES:
            yield taken
            taken, rows, size = [], 0, 0
    if taken:
        yield taken
