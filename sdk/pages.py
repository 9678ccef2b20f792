"""Counts of many busy series at once, which are journalled and merged with no work per series."""

import zlib
from collections.abc import Iterator, Sequence
from struct import unpack

import msgspec

from spystats.sdk.series import Series

Roster = bytes
"""A compressed list of series. It is small enough to go with every journal entry, so each stands alone."""

_decode_series = msgspec.msgpack.Decoder(list[Series]).decode


def make_roster(series: Sequence[Series]) -> Roster:
    return zlib.compress(msgspec.msgpack.encode(series), 1)


class Page(msgspec.Struct, array_like=True, gc=False):
    sums: bytearray
    """A little-endian double for each series on the roster; NaN where it has no count."""
    filled: int
    series_bytes: int
    """The mean length of the roster's series."""

    def merge(self, later: "Page") -> None:
        import numpy as np  # already loaded by whatever made the page, unless it comes from the journal

        held, added = np.frombuffer(self.sums, "<f8"), np.frombuffer(later.sums, "<f8")
        missing = np.isnan(held)
        held += np.where(np.isnan(added), 0, added)
        np.copyto(held, added, where=missing)
        self.filled = len(held) - int(np.count_nonzero(np.isnan(held)))

    def counts(self, roster: Roster) -> Iterator[tuple[Series, float]]:
        pairs = zip(_decode_series(zlib.decompress(roster)), unpack(f"<{len(self.sums) // 8}d", self.sums), strict=True)
        return (pair for pair in pairs if pair[1] == pair[1])
