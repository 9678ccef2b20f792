"""The contracts of plugins. The agent owns scheduling, timeouts, restarts, retries and health."""

from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any

from spystats.sdk.batch import Batch
from spystats.sdk.conversion import convert
from spystats.sdk.fields import Duration
from spystats.sdk.kept import Closable, Kept
from spystats.sdk.plugin_recorder import PluginRecorder
from spystats.sdk.recorder import Recorder
from spystats.sdk.series import SeriesRules
from spystats.sdk.settings import Settings

Writer = Callable[[Batch], Awaitable[None]]
"""Stores a batch for good before it returns. On an error the batch is offered again."""


class Collector(Settings):
    """The settings that samplers and listeners share."""

    name: str = ""
    """Tells two collectors of one type apart, in logs, status and saved state. Default: the type."""
    interval: Duration = Duration("10s")
    """How often a sampler runs."""
    timeout: Duration | None = None
    """How long a sampler may run, or a listener take to start or stop. Default: 10s, or a sampler's longer interval."""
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
        return float(_common(self, "timeout") or max(sample_interval(self) or 0, 10))

    def recorder(
        self,
        *,
        window: float,
        server: str | None = None,
        aliases: dict[str, list[str]] | None = None,
        state: bytes | None = None,
    ) -> PluginRecorder:
        """A recorder that applies these settings. For hosts."""
        common = {name: _common(self, name) for name in ("world", "prefix", "tags", "include", "exclude")}
        own_server = _common(self, "server")
        rules = SeriesRules(server=server if own_server is None else own_server, aliases=aliases, **common)
        return PluginRecorder(rules, window=window, sample_interval=sample_interval(self), state=state)


def _common(collector: Collector, name: str) -> Any:
    """A shared setting in its own type. One that a plugin declared as something else is the plugin's alone."""
    value, default = getattr(collector, name), getattr(Collector, name)
    with suppress(ValueError):
        return default if value == default else convert(value, Collector.__annotations__[name], Path())
    return default


def sample_interval(collector: Collector) -> float | None:
    return _common(collector, "interval") if isinstance(collector, Sampler) else None


class Sampler(Collector):
    """Runs at start and then on the clock, never twice at once."""

    def sample(self, out: Recorder) -> Awaitable[None] | None:
        """Record the present readings. Write `async def`, or a plain `def`, which runs in a thread."""
        raise NotImplementedError

    async def close(self) -> None:
        """Release whatever was kept between runs. Called once, after the last run. It may be a plain `def`."""


class Listener(Collector):
    """Records events as they come."""

    def keep(self, key: Hashable, open_it: Callable[[], Closable]) -> Closable:
        """Open a socket or the like only once, so that a reload or restart misses nothing sent to it.

        Call it before the `yield`. `key` says which thing it is, such as its address; the agent
        closes it when no listener of this type asks for `key` any more.
        """
        kept: Kept = vars(self)["_listener_kept"]  # set by the host
        return kept.claim(key, open_it)

    def listen(
        self, out: Recorder
    ) -> AsyncIterator[None] | Iterator[None] | AbstractAsyncContextManager[object] | Awaitable[None]:
        """Set up, `yield` once ready, then drain and clean up.

        The generator is used as an async context manager, and may be decorated as one. An
        `async def` without `yield` counts as ready at once and is cancelled to stop it. A plain
        `def` with `yield` runs in a thread.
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

    def open(self) -> AsyncIterator[Writer] | Iterator[Callable[[Batch], None]] | AbstractAsyncContextManager[Writer]:
        """Connect, `yield` a writer, then clean up. After an error the sink is opened anew.

        Either of the two may be a plain `def`, which runs in a thread.
        """
        raise NotImplementedError
