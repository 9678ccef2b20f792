"""The open windows, where committed changes from every source meet."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from spystats.sdk.batch import share
from spystats.sdk.operations import Wrote, erased_by, is_of_a_thing, subject
from spystats.sdk.series import Series, series_fields
from spystats.sdk.tally import Changes, Tally

Level = tuple[float, float]
"""When a gauge or cumulative counter was last read, and its value then."""

_ID_IN_A_NAME = re.compile(r"[0-9a-fA-F-]*[0-9][0-9a-fA-F-]*")


class Cut(NamedTuple):
    sealed: list[Tally]
    kept: list[Tally]


class Windows:
    """Merges changes into clock-aligned windows, resolving totals and gauge changes on the way."""

    def __init__(self, window: float, saved_level: Callable[[bytes], Level | None] = lambda _: None) -> None:
        self.window = window
        self._saved_level = saved_level
        self.levels: dict[bytes, Level] = {}
        """The levels that changed since they were last saved, by kind and series."""
        self.reopen([])

    def reopen(self, tallies: Iterable[Tally]) -> None:
        """Hold only these tallies, which are already resolved."""
        self._open: dict[float, Tally] = {}
        self.entries = self.events = self.bytes = 0
        for tally in tallies:
            self._merge(tally)

    def add(self, changes: Changes) -> None:
        stamp = 0
        for tally in sorted(changes.tallies, key=lambda tally: tally.start):
            if tally.operations:
                stamp = max([stamp, *(some.stamp for some in tally.operations if isinstance(some, Wrote))])
            elif stamp and not tally.stamps:
                tally.stamps = dict.fromkeys(filter(is_of_a_thing, tally.series()), (stamp, stamp))
            if erased := erased_by(tally.operations):
                self._discard(erased)
            self._resolve_totals(tally)
            self._resolve_gauges(tally)
            if changes.sampled:
                tally.samples += [(series, time, value) for series, (time, value, _) in tally.gauges.items()]
                tally.gauges = {}
            self._merge(tally)

    def tallies(self) -> list[Tally]:
        return list(self._open.values())

    def unpage(self, tallies: Iterable[Tally] | None = None) -> None:
        """Make `entries` and `bytes` exact: a series may be on a page and have an entry as well."""
        for tally in self._open.values() if tallies is None else tallies:
            self.entries -= len(tally)
            self.bytes -= tally.unpage()
            self.entries += len(tally)

    def cut(self, *, keep_at: float | None = None, names: Callable[[str], bool] | None = None) -> Cut:
        """Choose what to seal: all but the window at `keep_at`, or only some names. Removes nothing.

        Operations are always sealed, so that no later row overtakes them.
        """
        kept_start = None if keep_at is None else keep_at // self.window * self.window
        cut = Cut([], [])
        self.unpage(tally for start, tally in self._open.items() if start != kept_start)
        for start, tally in sorted(self._open.items()):
            if names is None or tally.operations:
                (cut.kept if start == kept_start else cut.sealed).append(tally)
                continue
            every = set(tally.series())
            wanted = {series for series in every if names(series_fields(series).name)}
            if wanted:
                sealed, kept = tally.only(wanted), tally.only(every - wanted)
                sealed.events = share(tally.events, 0, len(sealed), len(tally))
                kept.events = tally.events - sealed.events
                cut.sealed.append(sealed)
                tally = kept
            if len(tally) or tally.events:
                cut.kept.append(tally)
        return cut

    def largest_key(self) -> str:
        """The key that takes the most room; a pattern if the ids are in the keys themselves."""
        self.unpage()
        sizes: Counter[str] = Counter()
        step = max(1, self.entries // 5_000)
        for series in islice((series for tally in self._open.values() for series in tally.series()), 0, None, step):
            sizes[series_fields(series).name] += step
        for tally in self._open.values():
            for series, members in tally.members.items():
                sizes[series_fields(series).name] += len(members)
            sizes.update(map(subject, tally.operations))
        patterns: Counter[str] = Counter()
        for name, size in sizes.items():
            patterns[_ID_IN_A_NAME.sub("*", name)] += size
        (name, size), (pattern, pattern_size) = sizes.most_common(1)[0], patterns.most_common(1)[0]
        return name if size * 2 >= pattern_size else pattern

    def _merge(self, tally: Tally) -> None:
        start = tally.start // self.window * self.window
        if start not in self._open:
            self._open[start] = Tally(start)
        held = self._open[start]
        self.entries -= len(held)
        self.events += tally.events
        self.bytes += held.merge(tally)
        self.entries += len(held)

    def _discard(self, erased: Callable[[Series, int], bool]) -> None:
        """Rows held now would be stored after the deletion, and so bring the thing back."""
        self.unpage()
        for tally in self._open.values():
            tally.discard({series for series in tally.series() if erased(series, tally.stamps.get(series, (0,))[0])})
        self.entries = sum(map(len, self._open.values()))

    def _level(self, key: bytes) -> Level | None:
        return self.levels.get(key) or self._saved_level(key)

    def _resolve_totals(self, tally: Tally) -> None:
        for series, time, reading in sorted(tally.totals, key=lambda total: total[1]):
            last = self._level(b"t" + series)
            if last is not None and time < last[0]:
                continue  # the later reading has already counted this growth
            self.levels[b"t" + series] = (time, reading)
            if last is not None and reading >= last[1]:
                tally.counts[series] = tally.counts.get(series, 0.0) + (reading - last[1])
        tally.totals = []

    def _resolve_gauges(self, tally: Tally) -> None:
        resolved: dict[Series, tuple[float, float, bool]] = {}
        for series, (time, value, is_change) in tally.gauges.items():
            key = b"g" + series
            last = self._level(key)
            if is_change:
                if last is not None:
                    time, value = max(time, last[0]), last[1] + value
                resolved[series] = (time, value, False)
            if last is None or time >= last[0]:
                self.levels[key] = (time, value)
        tally.gauges.update(resolved)
