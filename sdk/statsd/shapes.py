"""The shapes seen so far. Each is interpreted once; after that a line costs a look-up."""

from enum import IntEnum

import numpy as np

from spystats.sdk.errors import Rejected
from spystats.sdk.pages import Roster, make_roster
from spystats.sdk.recorder import Recorder
from spystats.sdk.series import Series
from spystats.sdk.statsd.grammar import NOTICE_HEADS, Options, Shape, parse_shape
from spystats.sdk.statsd.lines import Indexes, Lines, Words, fingerprint_keys

PAGE_SHAPES = 1024

_MOST_BYTES = 40 * 2**20
_SHAPE_BYTES = 130


class Use(IntEnum):
    """What to do with a shape's lines. The first four aggregate in bulk, and the first three are numbers."""

    COUNT = 0
    GAUGE = 1
    OBSERVE = 2
    DISTINCT = 3
    ONE_BY_ONE = 4
    NOTICE = 5
    FILTER = 6
    REJECT = 7


_BULK_USES = {"count": Use.COUNT, "gauge": Use.GAUGE, "observe": Use.OBSERVE, "distinct": Use.DISTINCT}


class Shapes:
    """Numbers shapes from 1 and keeps their meaning in arrays, by number."""

    def __init__(self, out: Recorder, options: Options) -> None:
        self._out = out
        self._options = options
        self._keys = fingerprint_keys()
        self._bytes = 0
        self._count = 1
        self._prints = np.zeros((1, 2), np.uint64)  # a shape's two words share a cache line
        self._table = np.zeros(2**17, np.int32)
        self._first_with_series: dict[Use, dict[Series, int]] = {use: {} for use in _BULK_USES.values()}
        self.use: np.ndarray = np.zeros(1, np.uint8)
        self.weight: np.ndarray = np.zeros(1)
        self.minus_is_change: np.ndarray = np.zeros(1, np.bool_)
        self.series = np.full(1, b"", object)
        self.twin: np.ndarray = np.zeros(1, np.int32)
        """The first shape with the same use and series, however it spelt them."""
        self.parsed: dict[int, Shape] = {}
        """For those that go one by one."""
        self.faults: dict[int, str] = {}
        self._rosters: dict[int, tuple[Roster, int]] = {}

    @property
    def is_full(self) -> bool:
        return self._bytes > _MOST_BYTES

    @property
    def full_runs(self) -> int:
        """How many runs of `PAGE_SHAPES` numbers are all taken."""
        return self._count // PAGE_SHAPES

    def roster(self, run: int) -> tuple[Roster, int]:
        """A full run's series, and their mean length."""
        if run not in self._rosters:
            series = self.series[run * PAGE_SHAPES : (run + 1) * PAGE_SHAPES].tolist()
            self._rosters[run] = make_roster(series), sum(map(len, series)) // sum(map(bool, series))
        return self._rosters[run]

    def numbers_for(self, lines: Lines) -> Indexes:
        prints = lines.fingerprints(self._keys)
        numbers = self._find(prints)
        if len(unknown := np.flatnonzero(numbers == 0)):
            first_lines = dict(zip(zip(*prints[:, unknown].tolist(), strict=True), unknown.tolist(), strict=True))
            new = np.fromiter(first_lines.values(), np.intp)
            self._learn(prints[:, new], lines.parts(new))
            numbers[unknown] = self._find(prints[:, unknown])
        return numbers

    def _home(self, first_words: Words) -> Indexes:
        # The top bits are the ones that every byte of a shape affects.
        return (first_words >> np.uint64(65 - len(self._table).bit_length())).view(np.intp)

    def _find(self, prints: Words) -> Indexes:
        """Linear probing, for all lines at once. 0 means not there."""
        slots = self._home(prints[0])
        numbers = self._table.take(slots).astype(np.intp)
        probing, step = np.flatnonzero(self._mismatch(numbers, prints)), 0
        while len(probing):
            step += 1
            numbers[probing] = found = self._table.take(slots.take(probing) + step, mode="wrap")
            probing = probing.compress(self._mismatch(found, prints.take(probing, axis=1)))
        return numbers

    def _mismatch(self, numbers: np.ndarray, prints: Words) -> np.ndarray:
        first, second = self._prints.take(numbers, axis=0).T
        return ((first != prints[0]) | (second != prints[1])) & (numbers != 0)  # type: ignore[no-any-return]

    def _learn(self, prints: Words, parts: list[tuple[bytes, bytes, bytes]]) -> None:
        first, stop = self._count, self._count + len(parts)
        meanings = [self._interpret(number, head, tail) for number, (head, _, tail) in enumerate(parts, first)]
        if stop > len(self.use):
            self._make_room(stop + stop // 2)
        self._count = stop
        self._prints[first:stop] = prints.T
        columns = (self.use, self.weight, self.minus_is_change, self.series, self.twin)
        for column, meant in zip(columns, zip(*meanings, strict=True), strict=True):
            column[first:stop] = np.fromiter(meant, column.dtype, len(parts))
        if stop * 4 > len(self._table):
            self._table = np.zeros(2 ** (stop * 6).bit_length(), np.int32)
            first = 1
        self._place(np.arange(first, stop))

    def _make_room(self, size: int) -> None:
        extra = size - len(self.use)
        self._prints = np.pad(self._prints, ((0, extra), (0, 0)))
        self.use, self.weight, self.minus_is_change, self.series, self.twin = (
            np.pad(column, (0, extra))
            for column in (self.use, self.weight, self.minus_is_change, self.series, self.twin)
        )

    def _place(self, numbers: Indexes) -> None:
        slots = self._home(self._prints[numbers, 0])
        while len(numbers):
            free = self._table[slots] == 0
            self._table[slots[free]] = numbers[free]
            unplaced = self._table[slots] != numbers
            numbers, slots = numbers[unplaced], (slots[unplaced] + 1) % len(self._table)

    def _interpret(self, number: int, head: bytes, tail: bytes) -> tuple[Use, float, bool, Series, int]:
        self._bytes += _SHAPE_BYTES + len(head) + len(tail)
        use, series, shape = Use.FILTER, None, None
        try:
            if head.startswith(NOTICE_HEADS):
                use = Use.NOTICE
            elif shape := parse_shape(head, tail, self._options):
                series = self._out.rules.series(shape.key, tags=shape.tags)
        except Rejected as error:
            use, self.faults[number] = Use.REJECT, str(error)
            self._bytes += 2 * _SHAPE_BYTES
        if shape is None or series is None:
            return use, 1, False, b"", number
        if shape.unit:
            self._out.describe(shape.key, unit=shape.unit)
        if shape.time is not None:
            self.parsed[number] = shape._replace(tags=None)
            self._bytes += 2 * _SHAPE_BYTES
            return Use.ONE_BY_ONE, 1, False, series, number
        use = _BULK_USES[shape.kind]
        return use, shape.weight, shape.minus_is_change, series, self._first_with_series[use].setdefault(series, number)
