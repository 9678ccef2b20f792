"""Turning lines into a tally, a column at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spystats.sdk.bound import Bound
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.pages import Page
from spystats.sdk.recorder import Recorder
from spystats.sdk.statsd.grammar import Options, parse_number, record_notice
from spystats.sdk.statsd.lines import Floats, Indexes, Lines
from spystats.sdk.statsd.shapes import PAGE_SHAPES, Shapes, Use
from spystats.sdk.tally import Observations, Tally
from spystats.sdk.values import MAX_VALUE

_PLUS, _MINUS = b"+-"
_MOST_HELD_VALUES = 250_000
_LEAST_ON_A_PAGE = 96

Column = tuple[Indexes, Floats, NDArray[np.uint8]]
"""For each value: its shape's number, the value, and its first byte, which may be a sign."""


class Aggregator:
    def __init__(self, out: Recorder, options: Options) -> None:
        self._out = out
        self._options = options
        self._shapes = Shapes(out, options)
        self._held: list[Column] = []
        self._held_values = self._events = 0
        self._time = 0.0

    def add(self, text: bytes, time: float) -> None:
        """Take lines that all arrived in the second of `time`, as did any still held."""
        lines = Lines(text)
        if lines.too_long:
            self._out.drop("line_too_long", lines.too_long)
        if not len(lines):
            return
        self._time = time
        shapes = self._shapes.numbers_for(lines)
        in_bulk = self._shapes.use.take(shapes) <= Use.OBSERVE.value
        values = lines.numbers(in_bulk)
        plain = in_bulk & (np.abs(values) <= MAX_VALUE)
        self._events += int(np.count_nonzero(plain))
        column = (shapes, values, lines.first_value_bytes())
        if not plain.all():
            column = self._with_odd_lines(lines, column, np.flatnonzero(~plain))
        self._held.append(column)
        self._held_values += len(column[0])
        if self._held_values >= _MOST_HELD_VALUES or self._shapes.is_full:
            self.hand_in()
        if self._shapes.is_full:
            self._shapes = Shapes(self._out, self._options)

    def hand_in(self) -> None:
        held, tally = self._held, Tally(self._time, self._events)
        self._held, self._held_values, self._events = [], 0, 0
        if not tally.events:
            return
        shapes, values, signs = map(np.concatenate, zip(*held, strict=True))
        self._sum_counts(tally, shapes, values)
        uses = self._shapes.use.take(shapes)
        if len(chosen := np.flatnonzero(uses == Use.GAUGE.value)):
            self._settle_gauges(tally, shapes.take(chosen), values.take(chosen), signs.take(chosen))
        if len(chosen := np.flatnonzero(uses == Use.OBSERVE.value)):
            self._group_observations(tally, shapes.take(chosen), values.take(chosen))
        self._out.merge(tally)

    def _with_odd_lines(self, lines: Lines, column: Column, odd: Indexes) -> Column:
        """Deal with the lines that are not one plain number. Packed values take their line's place."""
        repeats = np.ones(len(lines), np.intp)
        unpacked: list[tuple[float, int]] = []
        for index, shape, (_, value, _) in zip(odd.tolist(), column[0][odd].tolist(), lines.parts(odd), strict=True):
            try:
                packed = self._read_odd_line(lines, index, shape, value)
            except Rejected as error:
                packed = []
                self._out.reject(f"{excerpt(lines.whole(index))}: {error}")
            repeats[index] = len(packed)
            unpacked += packed
        was_odd = np.zeros(len(lines), np.bool_)
        was_odd[odd] = True
        shapes, values, signs = column[0].repeat(repeats), column[1].repeat(repeats), column[2].repeat(repeats)
        is_unpacked = was_odd.repeat(repeats)
        if unpacked:
            values[is_unpacked], signs[is_unpacked] = zip(*unpacked, strict=True)
        return shapes, values, signs

    def _read_odd_line(self, lines: Lines, index: int, number: int, text: bytes) -> list[tuple[float, int]]:
        """Returns the values and first bytes that are left to aggregate in bulk."""
        use = int(self._shapes.use[number])
        if use <= Use.OBSERVE:
            packed = _unpack(text)
            self._events += 1
            return packed
        if use == Use.ONE_BY_ONE:
            self._record_one(number, text)
        elif use == Use.NOTICE:
            record_notice(lines.whole(index), self._out)
        elif use == Use.FILTER:
            self._out.intake.filtered += 1
        elif not lines.whole(index).isspace():
            raise Rejected(self._shapes.faults[number])
        return []

    def _record_one(self, number: int, text: bytes) -> None:
        shape, series = self._shapes.parsed[number], Bound(self._out, self._shapes.series[number])
        time = shape.time or self._time
        if shape.kind == "distinct":
            return series.distinct(text, time)
        for value, sign in _unpack(text):
            if shape.kind == "count":
                series.count(value * shape.weight, time)
            elif shape.kind == "gauge":
                series.gauge(value, time, delta=_is_change(sign, shape.minus_is_change))
            else:
                series.observe(value, time, weight=shape.weight)

    def _sum_counts(self, tally: Tally, shapes: Indexes, values: Floats) -> None:
        """Summing every shape and then picking the counters is faster than picking their lines."""
        known = self._shapes
        seen = np.flatnonzero(np.bincount(shapes))
        seen = seen[known.use.take(seen) == Use.COUNT.value]
        twins = known.twin.take(seen)
        sums = np.bincount(twins, np.bincount(shapes, values).take(seen) * known.weight.take(seen))
        twins = self._onto_pages(tally, np.flatnonzero(np.bincount(twins)), sums)
        tally.counts = dict(zip(known.series.take(twins).tolist(), sums.take(twins).tolist(), strict=True))

    def _onto_pages(self, tally: Tally, twins: Indexes, sums: NDArray[Any]) -> Indexes:
        """Put the sums of each well-filled, finished run of shapes on a page. Returns the other shapes."""
        runs = twins // PAGE_SHAPES
        filled = np.bincount(runs)
        worth_a_page = filled >= _LEAST_ON_A_PAGE
        worth_a_page[self._shapes.full_runs :] = False
        if not worth_a_page.any():
            return twins
        spread = np.full((len(filled), PAGE_SHAPES), np.nan, "<f8")
        spread.ravel()[twins] = sums.take(twins)
        for run in np.flatnonzero(worth_a_page).tolist():
            roster, series_bytes = self._shapes.roster(run)
            tally.pages[roster] = Page(bytearray(spread[run]), int(filled[run]), series_bytes)
        return twins[~worth_a_page.take(runs)]

    def _settle_gauges(self, tally: Tally, shapes: Indexes, values: Floats, signs: NDArray[np.uint8]) -> None:
        """A gauge is its last plain value, if it has one, plus the changes after that."""
        twins = self._shapes.twin.take(shapes).astype(np.intp)
        order = np.arange(len(twins))
        is_plain = ~_is_change(signs, self._shapes.minus_is_change.take(shapes))
        last_plain = np.full(twins.max() + 1, -1)
        np.maximum.at(last_plain, twins[is_plain], order[is_plain])
        counted = order >= last_plain[twins]
        seen = np.flatnonzero(np.bincount(twins))
        levels = np.bincount(twins[counted], values[counted])[seen]
        gauges = zip([self._time] * len(seen), levels.tolist(), (last_plain[seen] < 0).tolist(), strict=True)
        tally.gauges = dict(zip(self._shapes.series[seen].tolist(), gauges, strict=True))

    def _group_observations(self, tally: Tally, shapes: Indexes, values: Floats) -> None:
        # Sorting one word with the position in its low half is much faster than argsort.
        keyed = np.sort(shapes << 32 | np.arange(len(shapes)))
        shapes, values = keyed >> 32, values[keyed & 0xFFFFFFFF].astype("<f8", copy=False)
        starts = np.flatnonzero(np.diff(shapes, prepend=0))
        groups = shapes[starts]
        edges = [*starts.tolist(), len(shapes)]
        weights = self._shapes.weight[groups].tolist()
        plain = memoryview(values)
        for series, weight, start, stop in zip(self._shapes.series[groups], weights, edges, edges[1:], strict=False):
            observed = tally.observations.get(series) or tally.observations.setdefault(series, Observations())
            values[start:stop].sort()  # which spares the sketch most of its work
            if weight == 1:
                observed.values += plain[start:stop]
            else:
                pairs = np.full((stop - start, 2), weight, "<f8")
                pairs[:, 0] = values[start:stop]
                observed.weighted += pairs.tobytes()


def _unpack(text: bytes) -> list[tuple[float, int]]:
    return [(parse_number(value), value[0]) for value in text.split(b":")]


def _is_change(sign: Any, minus_is_change: Any) -> Any:
    """For one value or a column of them."""
    return (sign == _PLUS) | ((sign == _MINUS) & minus_is_change)
