"""One series' verbs: checking an event and adding it to its recorder's tally."""

from collections.abc import Callable, Mapping
from struct import Struct, pack
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import msgspec

from spystats.sdk import values
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.series import Series
from spystats.sdk.tally import ENTRY_BYTES, FOLD_AT_BYTES, MEMBER_BYTES, Observations, Tally
from spystats.sdk.values import MAX_VALUE, Text, Time

if TYPE_CHECKING:
    from spystats.sdk.recorder import Recorder

ONE = 1
"""Told by identity, which spares the commonest count the checks on its value."""
PLAIN_NUMBERS = (int, float)
NO_TAGS: Mapping[Any, Any] = MappingProxyType({})

# Bounds the memory of appended values, however seldom the recorder is drained.
_OPEN_SECONDS = 0.25

_pack_value = Struct("<d").pack
_pack_weighted = Struct("<dd").pack


class Bound:
    """The verbs for one series. It stays valid for the life of its recorder."""

    __slots__ = ("_added", "_fault", "_out", "_seen", "_seen_until", "_series", "_tagged", "_until")

    def __init__(self, out: "Recorder", series: Series, fault: str | None = None) -> None:
        self._out = out
        self._series = series
        self._fault = fault
        self._tagged: Mapping[object, dict[object, Bound]] = NO_TAGS
        # A busy series is opened for a moment, in which a count or an observation is one append, without the lock.
        self._added: list[float] = []
        self._seen: list[float] = []
        self._until = self._seen_until = 0.0

    @property
    def series(self) -> Series:
        """For a source that builds its own tallies. Empty if the key is filtered out or the arguments are unusable."""
        return self._series

    def count(self, value: float = 1, time: Time | None = None) -> None:
        added, clock = self._added, self._out.clock
        if (
            time is None
            and clock() < self._until
            and (value is ONE or (type(value) in PLAIN_NUMBERS and -MAX_VALUE <= value <= MAX_VALUE))
        ):
            added.append(value)
            if added is not self._added:
                self._take_late(added, self._count)
        else:
            self._count(value, time)

    def gauge(self, value: float, time: Time | None = None, *, delta: bool = False) -> None:
        with self._out._lock:
            if admitted := self._admit(values.number, value, time, self._out._sample_interval):
                tally, at, value = admitted
                if self._series not in tally.gauges:
                    self._make_room()
                tally.set_gauge(self._series, (at, value, bool(delta)))

    def observe(self, value: float, time: Time | None = None, *, weight: float = 1) -> None:
        seen, clock = self._seen, self._out.clock
        if (
            time is None
            and weight is ONE
            and clock() < self._seen_until
            and type(value) in PLAIN_NUMBERS
            and -MAX_VALUE <= value <= MAX_VALUE
        ):
            seen.append(value)
            if seen is not self._seen:
                self._take_late(seen, self._observe)
        else:
            self._observe(value, time, weight)

    def distinct(self, member: Text | bytes, time: Time | None = None) -> None:
        with self._out._lock:
            if admitted := self._admit(values.member_hash, member, time):
                tally, _, hashed = admitted
                if self._series not in tally.members:
                    tally.members[self._series] = set()
                    self._make_room()
                if hashed not in tally.members[self._series]:
                    tally.members[self._series].add(hashed)
                    self._out._grow(MEMBER_BYTES)

    def total(self, value: float, time: Time | None = None) -> None:
        with self._out._lock:
            if admitted := self._admit(values.number, value, time):
                tally, at, value = admitted
                tally.totals.append((self._series, at, value))
                self._make_room()

    def record(self, value: float | None = None, time: Time | None = None) -> None:
        with self._out._lock:
            if admitted := self._admit(_number_or_none, value, time):
                tally, at, value = admitted
                tally.records.append((self._series, at, value))
                self._make_room()

    def _count(self, value: float, time: Time | None) -> None:
        out, series = self._out, self._series
        with out._lock:
            if admitted := self._admit(values.number, value, time):
                tally, at, value = admitted
                if series not in tally.counts:
                    tally.counts[series] = value
                    return self._make_room()
                tally.counts[series] += value
                if time is None:
                    self._until = self._open(tally, at)

    def _observe(self, value: float, time: Time | None, weight: float = 1) -> None:
        with self._out._lock:
            if admitted := self._admit(_observation, (value, weight), time):
                tally, at, packed = admitted
                if self._series not in tally.observations:
                    tally.observations[self._series] = Observations()
                    self._make_room()
                elif time is None and weight == 1:
                    self._seen_until = self._open(tally, at)
                self._add_packed(tally.observations[self._series], packed, weighted=weight != 1)

    def _add_packed(self, observed: Observations, packed: bytes, *, weighted: bool = False) -> None:
        unfolded = observed.weighted if weighted else observed.values
        unfolded += packed
        grown = len(packed)
        if len(unfolded) >= FOLD_AT_BYTES:
            grown -= observed.size()
            observed.fold()
            grown += observed.size()
        self._out._grow(grown)

    def _open(self, tally: Tally, now: float) -> float:
        """Until when appended values belong to this tally. The caller holds the lock."""
        if self in self._out._open:
            self._close()
        self._out._open[self] = tally
        return min(tally.start + self._out.window, now + _OPEN_SECONDS)

    def _close(self) -> None:
        """Move the appended values to their tally. The caller holds the lock."""
        self._until = self._seen_until = 0.0
        added, seen, self._added, self._seen = self._added, self._seen, [], []
        added, seen = _take(added), _take(seen)
        if (tally := self._out._open.pop(self, None)) is not None:
            tally.events += len(added) + len(seen)
            if added:
                tally.counts[self._series] += sum(added)
            if seen:
                self._add_packed(tally.observations[self._series], pack(f"<{len(seen)}d", *seen))

    def _take_late(self, appended: list[float], verb: Callable[[float, None], None]) -> None:
        """For a thread that appended while another closed the series, perhaps too late."""
        with self._out._lock:
            for value in _take(appended):
                verb(value, None)

    def _admit(
        self, check: Callable[[Any], Any], value: object, time: Time | None, period: float | None = None
    ) -> tuple[Tally, float, Any] | None:
        """An event's tally, time and checked value; or None, with the event accounted for."""
        out = self._out
        if not self._series:
            if self._fault:
                out.reject(self._fault)
            else:
                out.intake.filtered += 1
            return None
        try:
            checked = check(value)
            at = out.clock() if time is None else values.unix_time(time)
        except Rejected as error:
            out.reject(f"{excerpt(msgspec.msgpack.decode(self._series)[0])}: {error}")
            return None
        tally = out._tally_at(at, period or out.window)
        return None if tally is None else (tally, at, checked)

    def _make_room(self) -> None:
        self._out._grow(ENTRY_BYTES + len(self._series))


def _take(added: list[float]) -> list[float]:
    """Leaves whatever other threads append meanwhile."""
    taken = added[:]
    del added[: len(taken)]
    return taken


def _observation(value_and_weight: tuple[object, object]) -> bytes:
    value, weight = value_and_weight
    if weight == 1:
        return _pack_value(values.number(value))
    return _pack_weighted(values.number(value), values.weight(weight))


def _number_or_none(value: object) -> float | None:
    return None if value is None else values.number(value)
