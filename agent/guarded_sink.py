"""A plugin sink as delivery sees it. While the plugin fails to load, its rows are spooled."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

import structlog

from spystats.agent.specs import Spec
from spystats.agent.watchdog import LONGEST_BLOCK_SECONDS, Watched, running_plugin
from spystats.delivery.backoff import Backoff
from spystats.sdk import Batch, ConfigError, Sink, Writer
from spystats.sdk.blanking import secrets_blanked, without_secrets
from spystats.sdk.lifecycle import opened
from spystats.sdk.threads import exit_as_error

log = structlog.get_logger()


def guarded(spec: Spec[Sink]) -> Sink:
    if type(spec.plugin).__module__.startswith("spystats."):
        return spec.require()
    return GuardedSink.around(spec)


class GuardedSink(Sink):
    _spec: Spec[Sink]
    _blocking: Backoff

    @classmethod
    def around(cls, spec: Spec[Sink]) -> "GuardedSink":
        guard = cls(name=spec.name)  # type: ignore[call-arg]
        guard._spec, guard._blocking = spec, Backoff(first=0, longest=0)
        for name in ("required", "write_timeout"):
            with suppress(ConfigError):  # the plugin may mean something else by it
                guard.assign(name, getattr(spec.plugin, name, spec.table.get(name)))
        return guard

    @property
    def concurrency(self) -> int:
        wanted = getattr(self._spec.plugin, "concurrency", 1)
        return max(wanted, 1) if isinstance(wanted, int) else 1

    @property
    def destination(self) -> str | None:
        """None if it holds a secret: blanked, two places would look alike, and one could get the other's backlog."""
        plugin = self._spec.plugin
        given = str(plugin.destination or "") if plugin else ""
        return given if given and without_secrets(given, plugin) == given else None

    async def open(self) -> AsyncIterator[Writer]:
        sink = await self._spec.loaded()
        limit = min(self.write_timeout, LONGEST_BLOCK_SECONDS)
        running_plugin.set(Watched(limit, self._blocked_the_loop, holds_events=False))

        async def call(batch: Batch) -> None:
            with exit_as_error():
                await writer(batch)

        async def write(batch: Batch) -> None:
            # In a task of its own, so that one which swallows cancellation can be left behind.
            writing = asyncio.create_task(call(batch))
            try:
                with _safe_errors(sink):
                    await asyncio.shield(writing)
            finally:
                if writing.cancel():
                    await asyncio.wait([writing], timeout=1)

        with _safe_errors(sink):
            async with opened(sink) as writer:
                yield write

    def _blocked_the_loop(self, seconds: float, stack: str) -> None:
        if self._blocking.worth_logging("blocked"):
            log.warning("sink blocked the event loop", sink=self.name, seconds=round(seconds, 1), traceback=stack)


@contextmanager
def _safe_errors(sink: Sink) -> Iterator[None]:
    """Errors that neither show a secret nor pass for the end of delivery."""
    try:
        with secrets_blanked(sink):
            yield
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("the plugin raised CancelledError") from error
