"""Naming, and in the end interrupting, a plugin that blocks the event loop."""

import asyncio
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Protocol

_BEAT_SECONDS = 0.25


class Watched(Protocol):
    @property
    def time_limit(self) -> float: ...

    def blocked_the_loop(self, seconds: float, stack: str) -> None: ...


running_plugin: ContextVar[Watched | None] = ContextVar("running_plugin", default=None)
"""Set in a plugin's task, and inherited by the tasks and callbacks that it starts."""


class Blocked(Exception):
    """Raised inside a plugin that has kept the loop for its whole time limit."""


class Watchdog:
    """The loop keeps putting off an alarm. If it rings, its handler runs inside whatever is blocking."""

    def __init__(self) -> None:
        self.patience = float("inf")
        """A cap on every plugin's time limit, for a prompt shutdown."""
        self._beat_at = 0.0
        self._suspect: Watched | None = None
        self._suspected_at = 0.0
        self._caught: tuple[Watched, str] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        signal.signal(signal.SIGALRM, self._on_alarm)
        self._beat()
        try:
            yield
        finally:
            self._timer.cancel()
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _beat(self) -> None:
        now = time.monotonic()
        caught, self._caught, self._suspect = self._caught, None, None
        signal.setitimer(signal.ITIMER_REAL, _BEAT_SECONDS * 1.5, _BEAT_SECONDS / 2)
        if caught is not None:
            caught[0].blocked_the_loop(now - self._beat_at, caught[1])
        self._beat_at = now
        self._timer = asyncio.get_running_loop().call_later(_BEAT_SECONDS, self._beat)

    def _on_alarm(self, _: int, frame: FrameType | None) -> None:
        plugin = running_plugin.get()
        if plugin is None or plugin is not self._suspect:
            # One alarm may find an innocent plugin at work, as after the machine was suspended.
            self._suspect, self._suspected_at = plugin, time.monotonic()
            return
        self._caught = (plugin, "".join(traceback.format_stack(frame, limit=4)).rstrip())
        limit = min(plugin.time_limit, self.patience)
        if time.monotonic() - self._suspected_at > limit:
            self._suspected_at = time.monotonic()
            raise Blocked(f"it blocked the event loop for more than {limit:g}s; a plain `def sample` may block")
