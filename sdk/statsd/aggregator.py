"""Sorting lines into columns of plain values, and dealing with the odd ones one by one."""

import numpy as np
from numpy.typing import NDArray

from spystats.sdk.bound import Bound
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.recorder import Recorder
from spystats.sdk.statsd import columns
from spystats.sdk.statsd.grammar import Options, parse_number, record_notice
from spystats.sdk.statsd.lines import Floats, Indexes, Lines, Words
from spystats.sdk.statsd.shapes import Shapes, Use
from spystats.sdk.tally import Tally
from spystats.sdk.values import MAX_VALUE, member_digest

_MOST_HELD_VALUES = 250_000
_MOST_DIGESTS, _LONGEST_REMEMBERED_MEMBER = 30_000, 64

Column = tuple[Indexes, Floats, NDArray[np.uint8]]
"""For each value: its shape's number, the value, and its first byte, which may be a sign."""


class _Digests(dict[bytes, bytes]):
    """The same members tend to come back, and a look-up takes a tenth of the hashing."""

    def __missing__(self, member: bytes) -> bytes:
        digest = member_digest(member)
        if len(self) >= _MOST_DIGESTS:
            self.clear()
        if len(member) <= _LONGEST_REMEMBERED_MEMBER:
            self[member] = digest
        return digest


class Aggregator:
    def __init__(self, out: Recorder, options: Options) -> None:
        self._out = out
        self._options = options
        self._shapes = Shapes(out, options)
        self._digests = _Digests()
        self._held: list[Column] = []
        self._held_members: list[tuple[Indexes, Words]] = []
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
        uses = self._shapes.use.take(shapes)
        in_bulk = uses <= Use.OBSERVE.value
        values = lines.numbers(in_bulk)
        plain = in_bulk & (np.abs(values) <= MAX_VALUE)
        if len(members := lines.with_values(np.flatnonzero(uses == Use.DISTINCT.value))):
            hashes = np.frombuffer(b"".join(map(self._digests.__getitem__, lines.values(members))), "<u8")
            self._held_members.append((shapes.take(members), hashes))
            plain[members] = True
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
        held, members, tally, known = self._held, self._held_members, Tally(self._time, self._events), self._shapes
        self._held, self._held_members, self._held_values, self._events = [], [], 0, 0
        if not tally.events:
            return
        shapes, values, signs = map(np.concatenate, zip(*held, strict=True))
        columns.sum_counts(tally, known, shapes, values)
        uses = known.use.take(shapes)
        if len(chosen := np.flatnonzero(uses == Use.GAUGE.value)):
            columns.settle_gauges(tally, known, shapes.take(chosen), values.take(chosen), signs.take(chosen))
        if len(chosen := np.flatnonzero(uses == Use.OBSERVE.value)):
            columns.group_observations(tally, known, shapes.take(chosen), values.take(chosen))
        if members:
            columns.group_members(tally, known, *map(np.concatenate, zip(*members, strict=True)))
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
        if use == Use.DISTINCT:
            raise Rejected("the member is empty")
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
                series.gauge(value, time, delta=columns.is_change(sign, shape.minus_is_change))
            else:
                series.observe(value, time, weight=shape.weight)


def _unpack(text: bytes) -> list[tuple[float, int]]:
    return [(parse_number(value), value[0]) for value in text.split(b":")]
