"""Checking what a client aggregated, before it is journalled: whatever passes can be merged, sealed and stored."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from struct import unpack

import msgspec

from spystats.sdk import Rejected, values
from spystats.sdk.operations import (
    DIGEST_BYTES,
    ID_WIDTH,
    MOST_DIGESTS,
    NAME_WIDTH,
    Clear,
    Erase,
    Increment,
    Operation,
    SetTag,
    Wrote,
    check_kind,
    check_name,
    stamp_now,
)
from spystats.sdk.recorder import clip
from spystats.sdk.series import Series, SeriesRules
from spystats.sdk.sketch import Sketch, bucket_value
from spystats.sdk.tally import OPERATIONS_START, Changes, Description, Observations, Tally

MAX_SUM = 1e150
"""More than a client can sum from accepted values, and still far from overflowing."""
MAX_EVENTS = 10**10

_REMEMBERED_SERIES = 50_000
_REMEMBERED_SERIES_BYTES = 300


class Vetter:
    def __init__(self, rules: SeriesRules) -> None:
        self.rules = rules
        self._remembered = lru_cache(_REMEMBERED_SERIES)(self._adopt_anew)

    def vet(self, sent: Changes) -> Changes:
        """The changes under the agent's rules, with nothing but what a client may send. Raises `Rejected`."""
        if sent.sampled or sent.state is not None:
            raise Rejected("a client has no samples or state")
        if not all(tally.events >= 0 for tally in sent.tallies) or sent.events > MAX_EVENTS:
            raise Rejected(f"a batch stands for 0 to {MAX_EVENTS} events")
        descriptions = {
            self.rules.name(name) or name: Description(clip(described.unit, 32), clip(described.description, 1000))
            for name, described in sent.descriptions.items()
        }
        return Changes([self._tally(tally) for tally in sent.tallies], descriptions=descriptions)

    def _tally(self, sent: Tally) -> Tally:
        if not len(sent) or sent.samples or sent.pages or sent.stamps:
            raise Rejected("a tally must have entries, and no samples, pages or stamps")
        if sent.operations:
            if sent.start != OPERATIONS_START or len(sent) != len(sent.operations):
                raise Rejected("operations go in a tally of their own, which starts at 0")
            for operation in sent.operations:
                _check_operation(operation)
                operation.stamp = operation.stamp or stamp_now()
            return sent

        adopt = self._adopt
        tally = Tally(values.unix_time(sent.start), sent.events)
        _check_numbers(list(sent.counts.values()), MAX_SUM)
        tally.counts = dict(zip(map(adopt, sent.counts), sent.counts.values(), strict=True))
        if len(tally.counts) < len(sent.counts):  # the rules made two series one
            tally.counts = dict.fromkeys(tally.counts, 0.0)
            for series, value in sent.counts.items():
                tally.counts[adopt(series)] += value
        _check_numbers([value for _, value, _ in sent.gauges.values()], MAX_SUM)
        for series, gauge in sorted(sent.gauges.items(), key=lambda entry: values.unix_time(entry[1][0])):
            tally.set_gauge(adopt(series), gauge)
        for series, observed in sent.observations.items():
            _check_observations(observed)
            if (held := tally.observations.setdefault(adopt(series), observed)) is not observed:
                held.merge(observed)
        for series, members in sent.members.items():
            if not members or min(members) < 0:  # MessagePack has no integer past 64 bits
                raise Rejected("a distinct count needs members, each a hash of 64 bits")
            tally.members.setdefault(adopt(series), set()).update(members)
        _check_numbers([value or 0 for _, _, value in (*sent.records, *sent.totals)], values.MAX_VALUE)
        tally.records = [(adopt(series), values.unix_time(time), value) for series, time, value in sent.records]
        tally.totals = [(adopt(series), values.unix_time(time), value) for series, time, value in sent.totals]
        return tally

    def _adopt(self, series: Series) -> Series:
        return self._remembered(series) if len(series) <= _REMEMBERED_SERIES_BYTES else self._adopt_anew(series)

    def _adopt_anew(self, series: Series) -> Series:
        adopted = self.rules.adopt(series)
        assert adopted is not None, "the agent's own rules filter nothing"
        return adopted


def _check_numbers(numbers: Sequence[float], limit: float) -> None:
    # A NaN can hide from `max`, but not from a sum.
    if numbers and not (max(map(abs, numbers)) <= limit and math.isfinite(sum(numbers))):
        raise Rejected(f"values must be finite and within ±{limit:g}")


def _check_weights(weights: Iterable[float], limit: float) -> None:
    if not all(0 < weight <= limit for weight in weights):
        raise Rejected(f"weights must be above 0 and at most {limit:g}")


def _check_observations(observed: Observations) -> None:
    if len(observed.values) % 8 or len(observed.weighted) % 16 or not observed.size():
        raise Rejected("observations must be whole doubles, and at least one")
    pairs = _doubles(observed.weighted)
    _check_numbers(_doubles(observed.values) + pairs[::2], values.MAX_VALUE)
    _check_weights(pairs[1::2], values.MAX_WEIGHT)
    if not observed.folded:
        return
    try:
        sketch = Sketch.decode(observed.folded)
        # An empty sketch fails here too.
        outermost = [bucket_value(min(sketch.buckets)), bucket_value(max(sketch.buckets))]
    except (msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
        raise Rejected(f"malformed sketch: {error}") from None
    _check_numbers([sketch.sum, sketch.min, sketch.max, *outermost], MAX_SUM)
    _check_weights([sketch.count, *sketch.buckets.values()], MAX_EVENTS * values.MAX_WEIGHT)
    if sketch.min > sketch.max or not math.isclose(sum(sketch.buckets.values()), sketch.count, rel_tol=1e-6):
        raise Rejected("malformed sketch: its figures contradict each other")
    # Whole weights are summed as integers, which MessagePack could no longer hold past 64 bits.
    if any(isinstance(weight, int) and weight > MAX_EVENTS for weight in sketch.buckets.values()):
        raise Rejected("malformed sketch: it has more values than a batch has events")


def _doubles(packed: bytearray) -> tuple[float, ...]:
    return unpack(f"<{len(packed) // 8}d", packed)


def _check_operation(operation: Operation) -> None:
    if not 0 <= operation.stamp < 2**62:
        raise Rejected("a stamp must be Unix microseconds")
    if isinstance(operation, Wrote):
        if len(operation.digests) > MOST_DIGESTS or set(map(len, operation.digests)) != {DIGEST_BYTES}:
            raise Rejected(f"expected 1 to {MOST_DIGESTS} digests of {DIGEST_BYTES} bytes")
        return
    if isinstance(operation, (Increment, Clear)):
        check_name(operation.distribution, "a distribution's name", ID_WIDTH)
        if isinstance(operation, Increment):
            check_name(operation.member, "a member", ID_WIDTH)
            _check_numbers([operation.value], MAX_SUM)
            values.unix_time(operation.time)
            if operation.expires is not None and not operation.time < operation.expires < 2**62:
                raise Rejected("a distribution must expire after its increment")
        return
    check_kind(operation.kind)
    check_name(operation.thing, "an id", ID_WIDTH)
    if isinstance(operation, Erase):
        return
    check_name(operation.name, "a name", NAME_WIDTH)
    if not isinstance(operation, SetTag):
        _check_numbers([operation.value], MAX_SUM)
    elif operation.value:
        check_name(operation.value, "a tag's value", ID_WIDTH)
