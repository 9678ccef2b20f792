"""Many series' counts or observations at once, which are journalled and merged with no work per series.

numpy is imported on use, since the client imports this module but never has a page.
"""

import os
import zlib
from collections.abc import Sequence
from struct import unpack

import msgspec

from spystats.sdk.series import Series

Roster = bytes
"""A compressed list of series. It is small enough to go with every journal entry, so each stands alone."""

_decode_roster = msgspec.msgpack.Decoder(tuple[bytes, list[Series]]).decode


def make_roster(series: Sequence[Series]) -> Roster:
    """No two are equal, since the same series in the same order may be in use as other kinds."""
    return zlib.compress(msgspec.msgpack.encode((os.urandom(12), series)), 1)


def _series_on(roster: Roster) -> list[Series]:
    return _decode_roster(zlib.decompress(roster))[1]


class Page(msgspec.Struct, array_like=True, gc=False):
    series_bytes: int
    """The mean length of the roster's series."""
    filled: int = 0
    """How many of them have a count or observations."""
    sums: bytearray = bytearray()
    """Nothing, or a little-endian double for each series on the roster: its count, or NaN."""
    values: bytearray = bytearray()
    """Observed values, as little-endian doubles."""
    places: bytearray = bytearray()
    """For each value, its series' place on the roster, in 16 bits."""
    observed: bytes = b""
    """A bit for each place that has a value."""

    def merge(self, later: "Page") -> None:
        import numpy as np

        if self.sums and later.sums:
            held, added = np.frombuffer(self.sums, "<f8"), np.frombuffer(later.sums, "<f8")
            missing = np.isnan(held)
            held += np.where(np.isnan(added), 0, added)
            np.copyto(held, added, where=missing)
        self.sums = self.sums or later.sums
        self.values += later.values
        self.places += later.places
        observed = int.from_bytes(self.observed, "little") | int.from_bytes(later.observed, "little")
        self.observed = observed.to_bytes(max(len(self.observed), len(later.observed)), "little")
        self.filled = observed.bit_count() + int(np.count_nonzero(~np.isnan(np.frombuffer(self.sums, "<f8"))))

    def counts(self, roster: Roster) -> dict[Series, float]:
        sums = unpack(f"<{len(self.sums) // 8}d", self.sums)
        return {series: sum_ for series, sum_ in zip(_series_on(roster), sums, strict=False) if sum_ == sum_}

    def observations(self, roster: Roster) -> dict[Series, bytearray]:
        """Each series' values, ascending."""
        import numpy as np

        if not self.values:
            return {}
        places, values = np.frombuffer(self.places, "<u2"), np.frombuffer(self.values, "<f8")
        ordered = bytearray(values[np.lexsort((values, places))].tobytes())
        edges = [0, *(np.bincount(places).cumsum() * 8).tolist()]
        spans = zip(_series_on(roster), edges, edges[1:], strict=False)
        return {series: ordered[start:stop] for series, start, stop in spans if start < stop}
