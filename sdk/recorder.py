"""The Recorder: what plugins and applications call to record an event."""

import time as clocks
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import RLock
from typing import Any, TypedDict, Unpack

import msgspec

from spystats.sdk.bound import ONE, PLAIN_NUMBERS, Bound
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.handles import Handles
from spystats.sdk.series import SeriesRules
from spystats.sdk.tally import Changes, Description, Tally
from spystats.sdk.values import MAX_VALUE, Text, Time

MAX_HELD_BYTES = 64 * 2**20
"""What a recorder holds between drains. Past it, events are dropped and counted."""
CROWDED_BYTES = 8 * 2**20
MAX_STATE_BYTES = 2**20
MAX_DESCRIPTIONS = 20_000
_TALLY_BYTES = 600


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
        self.window = window
        self._sample_interval = sample_interval
        self._saved_state = state or b"{}"
        self._lock = RLock()
        self._holds = 0
        self._handles = Handles(self)
        self._roots = self._handles.roots
        self._open: dict[Bound, Tally] = {}
        """The series that take values without the lock, each with the tally that those belong to."""
        self._described: dict[str, Description] = {}
        self._start_afresh()

    def count(
        self,
        key: str,
        value: float = 1,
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
        # `bind` and `Bound.count` written out: the two calls, or keyword-only defaults, would add a third.
        try:
            if label is None and server is None and world is None and uuid is None and chunk_x is chunk_z is None:
                handle = self._roots[key]
            else:
                handle = self._roots[key, label, server, world, chunk_x, chunk_z, uuid]
            if tags is not None:
                for name in tags:
                    handle = handle._tagged[name][tags[name]]
        except (LookupError, TypeError):
            return self._handles.find(key, label, server, world, chunk_x, chunk_z, uuid, tags).count(value, time)
        added, clock = handle._added, self.clock
        if (
            time is None
            and clock() < handle._until
            and (value is ONE or (type(value) in PLAIN_NUMBERS and -MAX_VALUE <= value <= MAX_VALUE))
        ):
            added.append(value)
            if added is not handle._added:
                handle._take_late(added, handle._count)
        elif handle._series:
            handle._count(value, time)
        else:
            self._handles.find(key, label, server, world, chunk_x, chunk_z, uuid, tags).count(value, time)

    def gauge(
        self, key: str, value: float, *, delta: bool = False, time: Time | None = None, **where: Unpack[Dimensions]
    ) -> None:
        """Set a level, or with `delta` move it. The period's last value is stored."""
        self.bind(key, **where).gauge(value, time, delta=delta)

    def observe(
        self,
        key: str,
        value: float,
        *,
        weight: float = 1,
        label: Text | None = None,
        server: Text | None = None,
        world: Text | None = None,
        chunk_x: int | None = None,
        chunk_z: int | None = None,
        uuid: Text | None = None,
        tags: Mapping[str, Text | None] | None = None,
        time: Time | None = None,
    ) -> None:
        """Add to the window's distribution: count, sum, extremes and percentiles."""
        self.bind(key, label, server, world, chunk_x, chunk_z, uuid, tags).observe(value, time, weight=weight)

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
    ) -> Bound:
        """One series' handle, with the same verbs, for hot loops."""
        try:
            if label is server is world is chunk_x is chunk_z is uuid is None:
                handle = self._roots.get(key)
            else:
                handle = self._roots.get((key, label, server, world, chunk_x, chunk_z, uuid))
            if handle is not None and tags is not None:
                for name in tags:
                    handle = handle._tagged[name][tags[name]]
            if handle is not None and handle._series:
                return handle
        except (LookupError, TypeError):
            pass
        return self._handles.find(key, label, server, world, chunk_x, chunk_z, uuid, tags)

    def describe(self, key: str, *, unit: str | None = None, description: str | None = None) -> None:
        """Give a key its unit and meaning in the catalogue. Cheap to repeat."""
        described = Description(unit, description)
        if self._described.get(key) == described or len(self._described) >= MAX_DESCRIPTIONS:
            return
        try:
            name = self.rules.name(key)
            storable = Description(clip(unit, 32), clip(description, 1000))
        except Rejected as error:
            return self.reject(f"{excerpt(key)}: {error}")
        with self._lock:
            self._described[key] = described
            if name is not None:
                self._descriptions[clip(name, len(name)) or name] = storable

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
            self._close_series()
            return sum(tally.events for tally in self._tallies.values())

    def merge(self, tally: Tally) -> None:
        """Take events that are already checked and aggregated. `tally.start` is their time."""
        with self._lock:
            if (held := self._tally_at(tally.start, self.window, tally.events)) is not None:
                held.events -= tally.events
                self._grow(held.merge(tally))

    def drain(self, *, force: bool = False) -> Changes | None:
        """Hand over what is held. For hosts; gives nothing inside `together()` unless forced."""
        for hand_in in self.before_drain:
            hand_in()
        with self._lock:
            if self._holds and not force:
                return None
            self._close_series()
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

    def _close_series(self) -> None:
        for handle in list(self._open):
            handle._close()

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
            tally = self._new_tally(start)
        tally.events += events
        return tally

    def _new_tally(self, start: float) -> Tally:
        tally = self._tallies[start] = Tally(start)
        self._grow(_TALLY_BYTES)
        return tally

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes >= CROWDED_BYTES > self._bytes - size:
            self.on_crowded()


def clip(text: str | None, length: int) -> str | None:
    return str(text)[:length].encode(errors="replace").decode() if text else None
