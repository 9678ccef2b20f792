"""What was recorded in one period, in a form that merges. The journal and the client send this."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, islice
from struct import iter_unpack, unpack
from typing import Any

import msgspec

from spystats.sdk.operations import Operation
from spystats.sdk.pages import Page, Roster
from spystats.sdk.series import Series
from spystats.sdk.sketch import Sketch

FOLD_AT_BYTES = 32_768

# Rough bytes of memory, for keeping a tally within bounds.
ENTRY_BYTES = 120
MEMBER_BYTES = 70
OPERATION_BYTES = 400

OPERATIONS_START = 0.0
"""The start of the one tally that holds operations. It sorts first, so they apply before any row held with them."""

Gauge = tuple[float, float, bool]
"""The time, the value, and whether the value is a change to an earlier level."""


class Observations(msgspec.Struct, array_like=True, gc=False):
    """A series' observed values. They stay plain doubles until many can be folded at once."""

    values: bytearray = bytearray()
    weighted: bytearray = bytearray()
    """Pairs of a value and its weight."""
    folded: bytes = b""
    """An encoded sketch, which takes a tenth of the memory of a decoded one."""

    def merge(self, other: "Observations") -> None:
        self.values += other.values
        self.weighted += other.weighted
        if other.folded or len(self.values) + len(self.weighted) >= FOLD_AT_BYTES:
            self.fold(other.folded)

    def fold(self, also: bytes = b"") -> None:
        sketch = self.sketch()
        if also:
            sketch.merge(Sketch.decode(also))
        self.values, self.weighted, self.folded = bytearray(), bytearray(), sketch.encode()

    def sketch(self) -> Sketch:
        sketch = Sketch.decode(self.folded) if self.folded else Sketch()
        sketch.add(unpack(f"<{len(self.values) // 8}d", self.values))
        if self.weighted:
            by_weight = defaultdict(list)
            for value, weight in iter_unpack("<dd", self.weighted):
                by_weight[weight].append(value)
            for weight, values in by_weight.items():
                sketch.add(values, weight)
        return sketch

    def size(self) -> int:
        return len(self.values) + len(self.weighted) + len(self.folded)


class Tally(msgspec.Struct, omit_defaults=True):
    start: float
    events: int = 0
    counts: dict[Series, float] = {}
    gauges: dict[Series, Gauge] = {}
    observations: dict[Series, Observations] = {}
    members: dict[Series, set[int]] = {}
    records: list[tuple[Series, float, float | None]] = []
    totals: list[tuple[Series, float, float]] = []
    """Readings of cumulative counters, which the open windows turn into counts."""
    samples: list[tuple[Series, float, float]] = []
    """Gauges whose period is over, so that no later update replaces them."""
    operations: list[Operation] = []
    pages: dict[Roster, Page] = {}
    """More counts and observations. Until `unpage`, they are hidden from all that looks at single series."""
    stamps: dict[Series, tuple[int, int]] = {}
    """When a tracked thing's series was first and last recorded, to tell whether a deletion came before or after."""

    def set_gauge(self, series: Series, gauge: Gauge) -> None:
        earlier = self.gauges.get(series)
        time, value, is_change = gauge
        if earlier is not None and is_change:
            self.gauges[series] = (max(time, earlier[0]), earlier[1] + value, earlier[2])
        elif earlier is None or time >= earlier[0]:
            self.gauges[series] = gauge

    def merge(self, later: "Tally") -> int:
        """Take over a later tally's contents. Returns about how many bytes that added."""
        sizes = [len(entries) for entries in self._keyed()]
        grown = 0
        self.events += later.events
        if counts := self.counts:
            so_far = counts.get
            for series, value in later.counts.items():
                counts[series] = so_far(series, 0.0) + value
        else:
            self.counts = later.counts
        for roster, page in later.pages.items():
            kept = self.pages.setdefault(roster, page)
            if kept is not page:
                grown -= _page_bytes(kept)
                kept.merge(page)
            grown += _page_bytes(kept)
        if self.gauges:
            for series, gauge in later.gauges.items():
                self.set_gauge(series, gauge)
        else:
            self.gauges = later.gauges
        for series, observed in later.observations.items():
            held = self.observations.setdefault(series, observed)
            if held is not observed:
                grown -= held.size()
                held.merge(observed)
            grown += held.size()
        for series, members in later.members.items():
            known = self.members.setdefault(series, members)
            if known is not members:
                grown -= len(known) * MEMBER_BYTES
                known |= members
            grown += len(known) * MEMBER_BYTES
        for series, (first, last) in later.stamps.items():
            held_first, held_last = self.stamps.get(series, (first, last))
            self.stamps[series] = min(first, held_first), max(last, held_last)
        self.records += later.records
        self.totals += later.totals
        self.samples += later.samples
        for entries, before in zip(self._keyed(), sizes, strict=True):
            if added := len(entries) - before:  # a dictionary's newest keys are its last
                grown += added * ENTRY_BYTES + sum(map(len, islice(reversed(entries), added)))
        grown += sum(ENTRY_BYTES + len(entry[0]) for entry in chain(later.records, later.totals, later.samples))
        self.operations += later.operations
        return grown + len(later.operations) * OPERATION_BYTES

    def unpage(self) -> int:
        """Give each series on the pages an entry of its own. Returns about how many bytes that saved."""
        saved = 0
        while self.pages:
            roster, page = self.pages.popitem()
            observations = {series: Observations(values) for series, values in page.observations(roster).items()}
            saved += _page_bytes(page) - self.merge(Tally(self.start, 0, page.counts(roster), {}, observations))
        return saved

    def discard(self, unwanted: Collection[Series]) -> None:
        """Remove some series' aggregates. Their events still count: they were stored and deleted, in effect."""
        for entries in filter(None, (*self._keyed(), self.stamps)):
            for series in unwanted:
                entries.pop(series, None)

    def series(self) -> Iterator[Series]:
        """The series of every entry."""
        listed = (entry[0] for entry in chain(self.records, self.totals, self.samples))
        return chain(self.counts, self.gauges, self.observations, self.members, listed)

    def only(self, wanted: set[Series]) -> "Tally":
        """The entries of some series, without a count of events."""
        return Tally(
            self.start,
            counts={series: held for series, held in self.counts.items() if series in wanted},
            gauges={series: held for series, held in self.gauges.items() if series in wanted},
            observations={series: held for series, held in self.observations.items() if series in wanted},
            members={series: held for series, held in self.members.items() if series in wanted},
            records=[entry for entry in self.records if entry[0] in wanted],
            totals=[entry for entry in self.totals if entry[0] in wanted],
            samples=[entry for entry in self.samples if entry[0] in wanted],
            stamps={series: held for series, held in self.stamps.items() if series in wanted},
        )

    def _keyed(self) -> tuple[dict[Series, Any], ...]:
        return self.counts, self.gauges, self.observations, self.members

    def __len__(self) -> int:
        keyed = len(self.counts) + len(self.gauges) + len(self.observations) + len(self.members)
        if self.pages:
            keyed += sum(page.filled for page in self.pages.values())
        return keyed + len(self.records) + len(self.totals) + len(self.samples) + len(self.operations)


def _page_bytes(page: Page) -> int:
    """What it will take as single entries, which is what sealing needs."""
    return page.filled * (ENTRY_BYTES + page.series_bytes) + len(page.values) + len(page.places)


class Description(msgspec.Struct, array_like=True, frozen=True):
    unit: str | None = None
    description: str | None = None


class Changes(msgspec.Struct, omit_defaults=True):
    """All that a recorder took in since it was last drained. It is committed as a whole."""

    tallies: list[Tally] = []
    sampled: bool = False
    """The gauges come from one run of a sampler, so each is a row of its own."""
    descriptions: dict[str, Description] = {}
    state: bytes | None = None

    @property
    def events(self) -> int:
        return sum(tally.events for tally in self.tallies)
