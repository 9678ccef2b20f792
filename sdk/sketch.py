"""Mergeable summaries that are stored beside the rows. docs/data-model.md gives their encoding."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from math import ceil, copysign, exp2, inf, log2
from struct import pack

import msgspec

# Neighbouring buckets differ by 2 ** (1 / 35), so a bucket's middle is within 0.991% of its values.
BUCKETS_PER_DOUBLING = 35.0
_MIDDLE = 2 / (1 + 2 ** (1 / BUCKETS_PER_DOUBLING))
# Keeps the smallest double's bucket above 0, so a bucket's sign is its values' sign.
_OFFSET = 40_000

HASH_BYTES = 8
_MEMBERS_BYTES_PER_ROW = 32_768


class Sketch(msgspec.Struct, array_like=True, tag=1, gc=False):
    """Observed values in logarithmic buckets, as in DDSketch. The tag is the encoding's version."""

    count: float = 0.0
    sum: float = 0.0
    min: float = inf
    max: float = -inf
    buckets: dict[int, int | float] = {}

    def add(self, values: Sequence[float], weight: float = 1) -> None:
        if not values:
            return
        ascending = sorted(values)  # nearly free for values that come in sorted runs
        self.count += len(values) * weight
        self.sum += sum(values) * weight
        self.min = min(self.min, ascending[0])
        self.max = max(self.max, ascending[-1])
        if ascending[0] > 0:
            return self._add_magnitudes(ascending, 1, weight)
        first_zero, first_positive = bisect_left(ascending, 0), bisect_right(ascending, 0)
        self._add_magnitudes(ascending[first_positive:], 1, weight)
        self._add_magnitudes([-value for value in reversed(ascending[:first_zero])], -1, weight)
        if zeros := first_positive - first_zero:
            self.buckets[0] = self.buckets.get(0, 0) + zeros * weight

    def merge(self, other: "Sketch") -> None:
        self.count += other.count
        self.sum += other.sum
        self.min = min(self.min, other.min)
        self.max = max(self.max, other.max)
        buckets = self.buckets
        for bucket, weight in other.buckets.items():
            buckets[bucket] = buckets.get(bucket, 0) + weight

    def quantiles(self, fractions: Iterable[float]) -> list[float]:
        """The nearest-rank value for each of some ascending fractions. The sketch must not be empty."""
        ascending = iter(sorted(self.buckets.items()))
        bucket, seen = next(ascending)
        found = []
        for fraction in fractions:
            # The slack keeps 0.07 * 100 = 7.000000000000001 at rank 7.
            rank = fraction * self.count * (1 - 1e-12)
            while seen < rank and (following := next(ascending, None)):
                bucket, seen = following[0], seen + following[1]
            found.append(min(max(bucket_value(bucket), self.min), self.max))
        return found

    def encode(self) -> bytes:
        return _encode(self)

    @staticmethod
    def decode(encoded: bytes) -> "Sketch":
        return _decode(encoded)

    def _add_magnitudes(self, ascending: Sequence[float], sign: int, weight: float) -> None:
        buckets, first, count = self.buckets, 0, len(ascending)
        while first < count:
            index = ceil(log2(ascending[first]) * BUCKETS_PER_DOUBLING)
            stop = bisect_right(ascending, exp2(index / BUCKETS_PER_DOUBLING), first + 1)
            bucket = sign * (index + _OFFSET)
            buckets[bucket] = buckets.get(bucket, 0) + (stop - first) * weight
            first = stop


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Sketch).decode


def bucket_value(bucket: int) -> float:
    """The value that stands for everything in a bucket."""
    if bucket == 0:
        return 0.0
    return copysign(2 ** ((abs(bucket) - _OFFSET) / BUCKETS_PER_DOUBLING) * _MIDDLE, bucket)


def encode_members(hashes: Collection[int]) -> bytes:
    """Members' hashes as ascending little-endian 64-bit words. Any run of whole words is valid too."""
    return pack(f"<{len(hashes)}Q", *sorted(hashes))


def members_in_pieces(encoded: bytes | bytearray, statement_limit: int) -> Iterator[bytes]:
    """A large set goes in several rows, each a whole number of hashes that fits a statement in hex."""
    piece = min(_MEMBERS_BYTES_PER_ROW, statement_limit // 32 * HASH_BYTES)
    for first in range(0, len(encoded), piece):
        yield bytes(encoded[first : first + piece])
