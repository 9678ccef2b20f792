"""Cutting many lines at once into `head:value|tail`. Nothing here knows what the parts mean."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import msgspec
import numpy as np
from numpy.typing import NDArray

from spystats.sdk.statsd.grammar import MAX_LINE_BYTES

Indexes = NDArray[np.intp]
Floats = NDArray[np.float64]
Words = NDArray[np.uint64]

_NEWLINE, _COLON, _PIPE, _ZERO, _PLUS, _SPACE, _COMMA = b"\n:|0+ ,"
_BLOCK_BYTES = 128
_NUMBER_BYTES = 24
# Lets a block be read from any position.
_PADDING = bytes(_BLOCK_BYTES + 2)

# It ends a line too, except before the escaped newline in a DogStatsD event's text.
_CARRIAGE_RETURN = re.compile(rb"\r(?!\\n)")

_decode_numbers = msgspec.json.Decoder(list[float]).decode


class Lines:
    """The head ends at a line's first colon, and the value at the first pipe after that."""

    def __init__(self, text: bytes) -> None:
        """`text` ends in a newline. Empty lines are skipped, and those over the limit counted."""
        if b"\r" in text:
            text = _CARRIAGE_RETURN.sub(b"\n", text)
        self._text = text + _PADDING
        self._bytes = np.frombuffer(self._text, np.uint8)
        is_mark = self._bytes == _NEWLINE
        is_mark |= self._bytes == _COLON
        is_mark |= self._bytes == _PIPE
        # From here on, work on the marks: a tenth as many as the bytes.
        positions = np.flatnonzero(is_mark)
        marks = self._bytes.take(positions)
        newlines = np.flatnonzero(marks == _NEWLINE)
        firsts, end = np.concatenate(([0], newlines[:-1] + 1)), positions.take(newlines)
        start = np.concatenate(([0], end[:-1] + 1))
        length = end - start
        self.too_long = 0
        if length.min() == 0 or length.max() > MAX_LINE_BYTES:
            self.too_long = int(np.count_nonzero(length > MAX_LINE_BYTES))
            kept = (length > 0) & (length <= MAX_LINE_BYTES)
            start, end, firsts = start[kept], end[kept], firsts[kept]
        colons = _next_mark(marks, firsts, _COLON)
        pipes = _next_mark(marks, colons + (marks.take(colons) == _COLON), _PIPE)
        self._start, self._colon, self._pipe, self._end = start, positions.take(colons), positions.take(pipes), end

    def __len__(self) -> int:
        return len(self._start)

    def parts(self, which: Indexes) -> list[tuple[bytes, bytes, bytes]]:
        """Some lines' head, value and tail."""
        text = self._text
        marks = (marks[which].tolist() for marks in (self._start, self._colon, self._pipe, self._end))
        return [
            (text[start:colon], text[colon + 1 : pipe], text[pipe + 1 : end])
            for start, colon, pipe, end in zip(*marks, strict=True)
        ]

    def with_values(self, which: Indexes) -> Indexes:
        """Those of some lines whose value is not empty."""
        return which[self._pipe.take(which) - self._colon.take(which) > 1]

    def values(self, which: Indexes) -> Iterator[bytes]:
        spans = map(slice, (self._colon.take(which) + 1).tolist(), self._pipe.take(which).tolist())
        return map(self._text.__getitem__, spans)

    def whole(self, which: int) -> bytes:
        return self._text[self._start[which] : self._end[which]]

    def first_value_bytes(self) -> NDArray[np.uint8]:
        return self._bytes[self._colon + 1]

    def numbers(self, wanted: NDArray[np.bool_]) -> Floats:
        """Each wanted value as `float` reads it; NaN where that fails or the text is long."""
        length = self._pipe - self._colon - 1
        digits = self.first_value_bytes() - np.uint8(_ZERO)
        is_digit = (digits < 10) & (length == 1)
        numbers = np.where(is_digit, digits, np.nan)
        others = np.flatnonzero(wanted & ~is_digit & (length > 0) & (length <= _NUMBER_BYTES))
        if len(others):
            start, length = self._colon.take(others) + 1, length.take(others)
            has_plus = (self._bytes.take(start) == _PLUS) & (self._bytes.take(start + 1) - np.uint8(_ZERO) < 10)
            start, length = start + has_plus, length - has_plus
            rows = self._rows(start, length, spare=1)
            rows |= ~_masks(rows.shape[1]).take(length).view(np.uint8).reshape(rows.shape) & np.uint8(_SPACE)
            numbers[others] = _read_numbers(rows)
        return numbers

    def fingerprints(self, keys: Words) -> Words:
        """Two words for each line's head and tail, by multilinear hashing with `fingerprint_keys()`.

        The keys are random and secret, so two shapes collide with a chance under 2 ** -64, whatever
        their bytes.
        """
        prints = np.zeros((2, len(self)), np.uint64)
        tail = np.minimum(self._pipe + 1, self._end)
        for part_keys, start, stop in ((keys[0], self._start, self._colon), (keys[1], tail, self._end)):
            length = stop - start
            prints += part_keys[:, -1:] * length.view(np.uint64)
            prints += self._hash_block(part_keys, start, length)
            longer, offset = np.flatnonzero(length > _BLOCK_BYTES), _BLOCK_BYTES
            while len(longer):
                later_keys = part_keys[:, offset // 4 :]
                prints[:, longer] += self._hash_block(later_keys, start[longer] + offset, length[longer] - offset)
                offset += _BLOCK_BYTES
                longer = longer[length[longer] > offset]
        return prints

    def _hash_block(self, keys: Words, start: Indexes, length: Indexes) -> Words:
        words = self._rows(start, np.minimum(length, _BLOCK_BYTES)).view(np.uint32)
        hashed: Words = np.einsum("kw,wn->kn", keys[:, : words.shape[1]], words.T.astype(np.uint64, order="C"))
        return hashed

    def _rows(self, start: Indexes, length: Indexes, spare: int = 0) -> NDArray[np.uint8]:
        """Spans of text as the zero-padded rows of a matrix."""
        width = max(4, -(-(int(length.max()) + spare) // 4) * 4)
        every_offset: NDArray[np.void] = np.ndarray(len(self._text) - width, f"V{width}", self._text, strides=1)
        rows = every_offset[start].view(np.uint8)
        rows &= _masks(width).take(length).view(np.uint8)
        return rows.reshape(-1, width)


def fingerprint_keys() -> Words:
    """For head and tail, and for each half of a fingerprint: a key per 32-bit word and one for the length."""
    return np.frombuffer(os.urandom(2 * 2 * (MAX_LINE_BYTES // 4 + 1) * 8), np.uint64).reshape(2, 2, -1)


def _next_mark(marks: NDArray[np.uint8], firsts: Indexes, wanted: int) -> Indexes:
    """From each first mark on, the next that is the wanted one or a newline. Mostly that is the first."""
    found = marks.take(firsts)
    if not len(further := np.flatnonzero((found != wanted) & (found != _NEWLINE))):
        return firsts
    stops, nexts = np.flatnonzero((marks == wanted) | (marks == _NEWLINE)), firsts.copy()
    nexts[further] = stops[np.searchsorted(stops, firsts[further])]
    return nexts


def _read_numbers(rows: NDArray[np.uint8]) -> Floats:
    """Space-padded texts. JSON's numbers are a subset of Python's, and its decoder reads all in one call."""
    rows[:, -1] = _COMMA
    with suppress(msgspec.DecodeError, UnicodeDecodeError, struct.error):
        return np.frombuffer(struct.pack(f"{len(rows)}d", *_decode_numbers(b"[%s]" % rows.tobytes()[:-1])))
    rows[:, -1] = _SPACE
    return np.fromiter(map(_float_or_nan, rows.view(f"S{rows.shape[1]}").ravel().tolist()), np.float64)


@cache
def _masks(width: int) -> NDArray[np.void]:
    """Item n keeps a row's first n bytes."""
    return np.tril(np.full((width + 1, width), 255, np.uint8), -1).view(f"V{width}").ravel()


def _float_or_nan(text: bytes) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
