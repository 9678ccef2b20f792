"""The Recorder: what plugins and applications call to record an event."""

import time as clocks
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from struct import Struct
from threading import RLock
from typing import Any, TypedDict, Unpack

import msgspec

from spystats.sdk import values
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.series import Series, SeriesRules
from spystats.sdk.tally import ENTRY_BYTES, FOLD_AT_BYTES, MEMBER_BYTES, Changes, Description, Observations, Tally
from spystats.sdk.values import MAX_VALUE, Text, Time

MAX_HELD_BYTES = 64 * 2**20
"""What a recorder holds between drains. Past it, events are dropped and counted."""
CROWDED_BYTES = 8 * 2**20
MAX_STATE_BYTES = 2**20
MAX_DESCRIPTIONS = 20_000
_MAX_HANDLES_BYTES = 24 * 2**20
_TALLY_BYTES = 600

_pack_value = Struct("<d").pack
_pack_weighted = Struct("<dd").pack


class Dimensions(TypedDict, total=False):
    """What tells one series of a key from another."""

    label: Text | None
    server: Text | None
    world: Text | None
    chunk_x: int | None
    chunk_z: int | None
    uuid: Text | None
    tags: Mapping[str, Text | None] | None


class Intake(msgspec.Struct):
    """What became of the events offered to a recorder."""

    accepted: int = 0
    """Counted when drained."""
    rejected: int = 0
    filtered: int = 0
    dropped: Counter[str] = msgspec.field(default_factory=Counter)
    last_rejection: str | None = None
    figures: dict[str, float] = {}


class Recorder:
    """Aggregates events in memory until its host drains them. Safe to call from any thread.

    A verb never raises over its event: one that can't be stored is counted as rejected, with the
    reason, so an odd reading costs only itself.
    """

    def __init__(
        self,
        rules: SeriesRules | None = None,
        *,
        window: float = 1,
        sample_interval: float | None = None,
        state: bytes | None = None,
        clock: Callable[[], float] = clocks.time,
    ) -> None:
        self.rules = rules or SeriesRules()
        self.clock = clock
        self.intake = Intake()
        self.state: dict[str, Any] = msgspec.json.decode(state or b"{}")
        """A plugin's own JSON data. It is saved in one commit with what the plugin recorded."""
        self.before_drain: list[Callable[[], None]] = []
        """Called before each drain, for sources that buffer input of their own."""
        self.on_crowded: Callable[[], None] = lambda: None
        """Set by the host: called, from any thread, when a drain should not wait for its turn."""
        self.on_commit: Callable[[], Awaitable[None]] | None = None
        self._window = window
        self._sample_interval = sample_interval
        self._saved_state = state or b"{}"
        self._lock = RLock()
        self._holds = 0
        self._handles: dict[object, Bound] = {}
        self._handles_bytes = 0
        self._described: dict[str, Description] = {}
        self._start_afresh()

    def count(
        self,
        key: str,
        value: float = 1,
        *,
        label: Text | None = None,
        server: Text | None = None,
        world: Text | None = None,
        chunk_x: int | None = None,
        chunk_z: int | None = None,
        uuid: Text | None = None,
        tags: Mapping[str, Text | None] | None = None,
        time: Time | None = None,
    ) -> None:
        """Add to the window's sum."""
        self.bind(key, label, server, world, chunk_x, chunk_z, uuid, tags).count(value, time)

    def gauge(
        self, key: str, value: float, *, delta: bool = False, time: Time | None = None, **where: Unpack[Dimensions]
    ) -> None:
        """Set a level, or with `delta` move it. The period's last value is stored."""
        self.bind(key, **where).gauge(value, time, delta=delta)

    def observe(
        self, key: str, value: float, *, weight: float = 1, time: Time | None = None, **where: Unpack[Dimensions]
    ) -> None:
        """Add to the window's distribution: count, sum, extremes and percentiles."""
        self.bind(key, **where).observe(value, time, weight=weight)

    def distinct(
        self, key: str, member: Text | bytes, *, time: Time | None = None, **where: Unpack[Dimensions]
    ) -> None:
        """Count how many different members the window sees."""
        self.bind(key, **where).distinct(member, time)

    def total(self, key: str, value: float, *, time: Time | None = None, **where: Unpack[Dimensions]) -> None:
        """Count how much a cumulative counter grew. A first or lower reading only sets the baseline."""
        self.bind(key, **where).total(value, time)

    def record(
        self, key: str, value: float | None = None, *, time: Time | None = None, **where: Unpack[Dimensions]
    ) -> None:
        """Store one row for this very event."""
        self.bind(key, **where).record(value, time)

    def bind(
        self,
        key: str,
        label: Text | None = None,
        server: Text | None = None,
        world: Text | None = None,
        chunk_x: int | None = None,
        chunk_z: int | None = None,
        uuid: Text | None = None,
        tags: Mapping[str, Text | None] | None = None,
    ) -> "Bound":
        """One series' handle, with the same verbs, for hot loops."""
        try:
            arguments = (key, label, server, world, chunk_x, chunk_z, uuid, tags and tuple(tags.items()))
            return self._handles[arguments]
        except KeyError:
            cacheable = True
        except (TypeError, AttributeError):
            cacheable = False
        try:
            series = self.rules.series(key, label, server, world, chunk_x, chunk_z, uuid, tags)
        except Rejected as error:
            return Bound(self, b"", f"{excerpt(key)}: {error}")
        handle = Bound(self, series or b"")
        # True and 1 are one dictionary key but two texts.
        if cacheable and 0 not in (texts := (label, server, world, uuid, *(tags or {}).values())) and 1 not in texts:
            if self._handles_bytes > _MAX_HANDLES_BYTES:
                self._handles, self._handles_bytes = {}, 0
            self._handles[arguments] = handle
            self._handles_bytes += 3 * ENTRY_BYTES + 2 * len(series or key)
        return handle

    def describe(self, key: str, *, unit: str | None = None, description: str | None = None) -> None:
        """Give a key its unit and meaning in the catalogue. Cheap to repeat."""
        described = Description(unit, description)
        if self._described.get(key) == described or len(self._described) >= MAX_DESCRIPTIONS:
            return
        try:
            name = self.rules.name(key)
            storable = Description(_clip(unit, 32), _clip(description, 1000))
        except Rejected as error:
            return self.reject(f"{excerpt(key)}: {error}")
        with self._lock:
            self._described[key] = described
            if name is not None:
                self._descriptions[_clip(name, len(name)) or name] = storable

    def reject(self, reason: str, events: int = 1) -> None:
        """Count input that can't be understood or stored. The reason shows in logs and status."""
        with self._lock:
            self.intake.rejected += events
            self.intake.last_rejection = reason

    def drop(self, cause: str, events: int = 1) -> None:
        """Count input given up at a limit. `cause` is a short, fixed name."""
        with self._lock:
            self.intake.dropped[cause] += events

    def report(self, figure: str, value: float) -> None:
        """Show a figure about the collector itself in status. It is not stored."""
        self.intake.figures[figure] = value

    @contextmanager
    def together(self) -> Iterator[None]:
        """Keep a block's events and `state` changes in one commit. A sampler's run is such a block."""
        with self._lock:
            self._holds += 1
        try:
            yield
        finally:
            with self._lock:
                self._holds -= 1

    async def commit(self) -> None:
        """Wait until all that was recorded, and `state`, is on disk. Waits on while the spool is full."""
        if self.on_commit:
            await self.on_commit()

    @property
    def crowded(self) -> bool:
        """Whether a source that can wait should `await commit()` before it records more."""
        return self._bytes >= CROWDED_BYTES

    @property
    def held_events(self) -> int:
        with self._lock:
            return sum(tally.events for tally in self._tallies.values())

    def merge(self, tally: Tally) -> None:
        """Take events that are already checked and aggregated. `tally.start` is their time."""
        with self._lock:
            if (held := self._tally_at(tally.start, self._window, tally.events)) is not None:
                held.events -= tally.events
                self._grow(held.merge(tally))

    def drain(self, *, force: bool = False) -> Changes | None:
        """Hand over what is held. For hosts; gives nothing inside `together()` unless forced."""
        for hand_in in self.before_drain:
            hand_in()
        with self._lock:
            if self._holds and not force:
                return None
            state = self._changed_state()
            if not self._tallies and not self._descriptions and state is None:
                return None
            sampled = self._sample_interval is not None
            changes = Changes(list(self._tallies.values()), sampled, self._descriptions, state)
            self.intake.accepted += changes.events
            self._start_afresh()
            return changes

    def _start_afresh(self) -> None:
        self._tallies: dict[float, Tally] = {}
        self._descriptions: dict[str, Description] = {}
        self._bytes = 0
        # The tally that undated counts go to, and the span of time for which that holds.
        self._current = Tally(0)
        self._current_from = self._current_until = 0.0

    def _changed_state(self) -> bytes | None:
        try:
            state = msgspec.json.encode(self.state)
            if len(state) > MAX_STATE_BYTES:
                raise ValueError(f"it takes more than {MAX_STATE_BYTES} bytes")
        except (TypeError, ValueError, RecursionError) as error:
            self.reject(f"the state can't be saved: {error}")
            return None
        if state == self._saved_state:
            return None
        self._saved_state = state
        return state

    def _tally_at(self, time: float, period: float, events: int = 1) -> Tally | None:
        """Count events into their period's tally, or as dropped. The caller holds the lock."""
        if self._bytes >= MAX_HELD_BYTES:
            self.drop("buffer_full", events)
            return None
        start = time // period * period
        tally = self._tallies.get(start)
        if tally is None:
            tally = self._tallies[start] = Tally(start)
            self._grow(_TALLY_BYTES)
        tally.events += events
        return tally

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes >= CROWDED_BYTES > self._bytes - size:
            self.on_crowded()


class Bound:
    """The verbs for one series. It stays valid for the life of its recorder."""

    __slots__ = ("_fault", "_out", "_series")

    def __init__(self, out: Recorder, series: Series, fault: str | None = None) -> None:
        self._out = out
        self._series = series
        self._fault = fault

    def count(self, value: float = 1, time: Time | None = None) -> None:
        out, series = self._out, self._series
        with out._lock:
            # A series already counted in this window needs no check but that of its value.
            if time is None and out._current_from <= out.clock() < out._current_until:
                tally = out._current
                if series in tally.counts and type(value) in (int, float) and abs(value) <= MAX_VALUE:
                    tally.counts[series] += value
                    tally.events += 1
                    return
            if admitted := self._admit(values.number, value, time):
                tally, _, value = admitted
                if series not in tally.counts:
                    self._make_room()
                tally.counts[series] = tally.counts.get(series, 0.0) + value
                if time is None:
                    out._current = tally
                    out._current_from, out._current_until = tally.start, tally.start + out._window

    def gauge(self, value: float, time: Time | None = None, *, delta: bool = False) -> None:
        with self._out._lock:
            if admitted := self._admit(values.number, value, time, self._out._sample_interval):
                tally, at, value = admitted
                if self._series not in tally.gauges:
                    self._make_room()
                tally.set_gauge(self._series, (at, value, bool(delta)))

    def observe(self, value: float, time: Time | None = None, *, weight: float = 1) -> None:
        with self._out._lock:
            if admitted := self._admit(_observation, (value, weight), time):
                tally, _, packed = admitted
                observed = tally.observations.get(self._series)
                if observed is None:
                    observed = tally.observations[self._series] = Observations()
                    self._make_room()
                unfolded = observed.values if weight == 1 else observed.weighted
                unfolded += packed
                self._out._grow(len(packed))
                if len(unfolded) >= FOLD_AT_BYTES:
                    before = observed.size()
                    observed.fold()
                    self._out._grow(observed.size() - before)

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
        tally = out._tally_at(at, period or out._window)
        return None if tally is None else (tally, at, checked)

    def _make_room(self) -> None:
        self._out._grow(ENTRY_BYTES + len(self._series))


def _observation(value_and_weight: tuple[object, object]) -> bytes:
    value, weight = value_and_weight
    if weight == 1:
        return _pack_value(values.number(value))
    return _pack_weighted(values.number(value), values.weight(weight))


def _number_or_none(value: object) -> float | None:
    return None if value is None else values.number(value)


def _clip(text: str | None, length: int) -> str | None:
    return str(text)[:length].encode(errors="replace").decode() if text else None
