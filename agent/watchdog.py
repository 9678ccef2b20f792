"""Keeping the event loop usable: a plugin that blocks it is named, and in the end interrupted."""

import asyncio
import selectors
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from types import FrameType
from typing import Any

from spystats.agent.tracebacks import is_host, stack_at

LONGEST_BLOCK_SECONDS = 10
_BEAT_SECONDS = 0.1
_FIRST_ALARM_SECONDS, _ALARM_SECONDS = 0.375, 0.125
_ADVICE = "blocking code belongs in `asyncio.to_thread`, or in a plain `def sample` or writer"


@dataclass(eq=False)
class Watched:
    time_limit: float
    blocked_the_loop: Callable[[float, str], None]
    """Told afterwards for how long, and where."""
    holds_events: bool
    """Interrupting it while it drains would lose them, so it is not hurried at shutdown."""

    @cached_property
    def threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(thread_name_prefix="plugin")


running_plugin: ContextVar[Watched | None] = ContextVar("running_plugin", default=None)
"""Set in a plugin's task, and inherited by the tasks and callbacks that it starts."""


class Blocked(BaseException):
    """Raised inside a plugin that has kept the loop too long. It passes through `except Exception`."""


class _ThreadsByPlugin(ThreadPoolExecutor):
    """The loop's executor. A plugin whose `to_thread` calls hang uses up its own threads, not those of DNS look-ups."""

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        plugin = running_plugin.get()
        submit = plugin.threads.submit if plugin else super().submit
        return submit(work, *arguments, **keywords)


class Watchdog(selectors.DefaultSelector):
    """The loop keeps putting off an alarm. If it rings, its handler runs inside whatever is blocking.

    Being the loop's selector, it can stop the alarm for a long wait, so an idle agent is never woken for it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._beat_at: float | None = None
        self.patience = float("inf")
        """A cap on every sampler's time limit, for a prompt shutdown."""
        self._suspect: Watched | None = None
        self._suspected_at = self._interrupted_at = 0.0
        self._caught: dict[Watched, tuple[float, str]] = {}

    def new_loop(self) -> asyncio.AbstractEventLoop:
        return asyncio.SelectorEventLoop(self)

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if self._beat_at is None:
            return super().select(timeout)
        if is_long := timeout is None or timeout > _BEAT_SECONDS:
            self._rest()
        ready = super().select(timeout)
        if is_long or time.monotonic() - self._beat_at > _BEAT_SECONDS:
            self._beat()
        return ready

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Call it in the loop that `new_loop` made."""
        asyncio.get_running_loop().set_default_executor(_ThreadsByPlugin())
        signal.signal(signal.SIGALRM, self._on_alarm)
        # Alarms may fill the socket by which signals wake the loop, while it is blocked. That is no news.
        signal.set_wakeup_fd(signal.set_wakeup_fd(-1), warn_on_full_buffer=False)
        self._beat()
        try:
            yield
        finally:
            self._beat_at = None
            self._rest()

    def _rest(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        self._name_the_caught()

    def _beat(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, _FIRST_ALARM_SECONDS, _ALARM_SECONDS)
        self._beat_at = time.monotonic()
        self._name_the_caught()

    def _name_the_caught(self) -> None:
        caught, self._caught, self._suspect = self._caught, {}, None
        for plugin, (seconds, stack) in caught.items():
            if "<frozen importlib" not in stack:  # an import happens only once
                plugin.blocked_the_loop(seconds, stack)

    def _on_alarm(self, _: int, frame: FrameType | None) -> None:
        plugin, now = running_plugin.get(), time.monotonic()
        if plugin is None or plugin is not self._suspect:
            # One alarm may find an innocent plugin at work, as after the machine was suspended.
            self._suspect, self._suspected_at, self._interrupted_at = plugin, now, 0
            return
        blocked = now - self._suspected_at + _FIRST_ALARM_SECONDS - _BEAT_SECONDS
        self._caught[plugin] = (blocked, self._caught[plugin][1] if plugin in self._caught else stack_at(frame))
        limit = min(plugin.time_limit, LONGEST_BLOCK_SECONDS, float("inf") if plugin.holds_events else self.patience)
        if now - self._suspected_at <= limit or now - self._interrupted_at < 1:
            return
        error = Blocked(f"it blocked the event loop for more than {limit:g}s; {_ADVICE}")
        if self._interrupted_at:
            _raise_again_where_it_is_caught(error, frame)
        self._interrupted_at = now
        raise error


def _raise_again_where_it_is_caught(error: Blocked, frame: FrameType | None) -> None:
    """For a loop around a bare `except:`. Python stops tracing once the trace function has raised."""

    def trace(_: FrameType, event: str, __: object) -> Any:
        if event == "line":
            raise error
        return trace

    for caller, _ in traceback.walk_stack(frame):
        if not is_host(caller):
            caller.f_trace = trace
    sys.settrace(lambda *_: None)
    asyncio.get_running_loop().call_soon(sys.settrace, None)
