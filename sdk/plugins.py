"""The contracts of plugins. The agent owns scheduling, timeouts, restarts, retries and health."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol, TypeVar

from spystats.sdk.batch import Batch
from spystats.sdk.fields import Duration
from spystats.sdk.recorder import Recorder
from spystats.sdk.series import SeriesRules
from spystats.sdk.settings import Settings

Writer = Callable[[Batch], Awaitable[None]]
"""Stores a batch for good before it returns. On an error the batch is offered again."""


class _HasClose(Protocol):
    def close(self) -> object: ...


Closable = TypeVar("Closable", bound=_HasClose)


class Collector(Settings):
    """The settings that samplers and listeners share."""

    name: str = ""
    """Tells two collectors of one type apart, in logs, status and saved state. Default: the type."""
    interval: Duration = Duration("10s")
    """How often a sampler runs."""
    timeout: Duration | None = None
    """How long a sampler may run, or a listener take to start or stop. Default: the interval, at least 10s."""
    prefix: str = ""
    """Goes before every key, with a dot unless it ends in a separator."""
    server: str | None = None
    """For rows that name no server. Default: the agent's; "" leaves it NULL."""
    world: str | None = None
    """For rows that name no world."""
    tags: dict[str, str | int | float | bool] = {}
    """Added to every row."""
    include: list[str] = []
    """Keep only keys that match one of these globs, with or without the prefix."""
    exclude: list[str] = []
    """Leave out keys that match one of these globs."""

    @property
    def time_limit(self) -> float:
        return self.timeout or max(self.interval, 10)

    def recorder(
        self,
        *,
        window: float,
        server: str | None = None,
        aliases: dict[str, list[str]] | None = None,
        state: bytes | None = None,
    ) -> Recorder:
        """A recorder that applies these settings. For hosts."""
        rules = SeriesRules(
            server=server if self.server is None else self.server,
            world=self.world,
            prefix=self.prefix,
            tags=self.tags,
            aliases=aliases,
            include=self.include,
            exclude=self.exclude,
        )
        interval = self.interval if isinstance(self, Sampler) else None
        return Recorder(rules, window=window, sample_interval=interval, state=state)


class Sampler(Collector):
    """Runs at start and then on the clock, never twice at once."""

    def sample(self, out: Recorder) -> Awaitable[None] | None:
        """Record the present readings. Write `async def`, or a plain `def`, which runs in a thread."""
        raise NotImplementedError

    async def close(self) -> None:
        """Release whatever was kept between runs. Called once, after the last run."""


class Kept:
    """What a listener holds open, which passes to its successor when the config is reloaded."""

    def __init__(self) -> None:
        self._open: dict[Hashable, Any] = {}
        self._claimed: set[Hashable] = set()

    def claim(self, key: Hashable, open_it: Callable[[], Closable]) -> Closable:
        if key not in self._open:
            self._open[key] = open_it()
        self._claimed.add(key)
        resource: Closable = self._open[key]
        return resource

    def close_unclaimed(self) -> None:
        """Close what was not claimed since the last call."""
        for key in self._open.keys() - self._claimed:
            self._open.pop(key).close()
        self._claimed.clear()

    def close(self) -> None:
        self._claimed.clear()
        self.close_unclaimed()


class Listener(Collector):
    """Records events as they come."""

    _kept: Kept

    def keep(self, key: Hashable, open_it: Callable[[], Closable]) -> Closable:
        """Open a socket or the like only once, so that a reload or restart misses nothing sent to it.

        Call it before the `yield`. The agent closes it when no listener of this name asks for `key`.
        """
        return self._kept.claim(key, open_it)

    def listen(self, out: Recorder) -> AsyncIterator[None] | AbstractAsyncContextManager[object] | Awaitable[None]:
        """Set up, `yield` once ready, then drain and clean up.

        The generator is used as an async context manager, and may be decorated as one. An
        `async def` without `yield` counts as ready at once and is cancelled to stop it.
        """
        raise NotImplementedError


class Sink(Settings):
    """Stores batches. Each is offered until the writer returns, so at least once."""

    name: str = ""
    """Tells two sinks of one type apart. Default: the type."""
    required: bool = True
    """When the spool is full, wait for this sink. If false, its oldest batches are dropped instead."""
    write_timeout: Duration = Duration("5m")
    """How long opening the sink, or writing one batch, may take before it is tried afresh."""

    @property
    def concurrency(self) -> int:
        """How many batches the writer may be given at once."""
        return 1

    @property
    def destination(self) -> str | None:
        """Where the rows go, without secrets. By this, a renamed sink keeps its backlog."""
        return None

    def open(self) -> AsyncIterator[Writer] | AbstractAsyncContextManager[Writer]:
        """Connect, `yield` a writer, then clean up. After an error the sink is opened anew."""
        raise NotImplementedError
