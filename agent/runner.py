"""Calling into one collector: each call in a task of its own, within its time limit, under the watchdog's eye."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from typing import Any

from structlog.contextvars import bind_contextvars

from spystats.agent.health import Health, TimedOut
from spystats.agent.tracebacks import stack_of_task, stack_of_thread
from spystats.agent.watchdog import Watched, running_plugin
from spystats.sdk import Collector, Listener, Recorder, Sampler, lifecycle
from spystats.sdk.kept import Kept
from spystats.sdk.plugin_recorder import PluginRecorder
from spystats.sdk.threads import PluginThread, exit_as_error

_STALL_SECONDS = 0.25

_on_new_task: ContextVar[Callable[[asyncio.Task[Any]], None] | None] = ContextVar("on_new_task", default=None)


class Runner:
    """Each method raises the plugin's own error, or `TimedOut`, after which the plugin may still be `busy`."""

    def __init__(self, plugin: Collector, health: Health) -> None:
        self.plugin = plugin
        self._name = health.name
        self._watched = Watched(plugin.time_limit, health.blocked_the_loop, isinstance(plugin, Listener))
        self._task: asyncio.Task[None] | None = None

    async def start(self) -> None:
        await self._finish(self._begin(lifecycle.start(self.plugin)), "__init__ timed out")
        self._watched.time_limit = self.plugin.time_limit

    async def sample(self, out: PluginRecorder) -> None:
        assert isinstance(self.plugin, Sampler)
        await self._finish(self._begin(lifecycle.sample(self.plugin, out)), "timed out")

    async def close(self) -> None:
        if isinstance(self.plugin, Sampler):
            await self._finish(self._begin(lifecycle.close(self.plugin)), "close() timed out")

    async def listen(
        self, out: Recorder, kept: Kept, until: asyncio.Future[None], on_ready: Callable[[], None]
    ) -> None:
        loop = asyncio.get_running_loop()
        loop.set_task_factory(_new_task)
        ready: asyncio.Future[None] = loop.create_future()
        task = self._begin(self._listen(out, kept, ready, until))
        await self._within_limit(task, ready, "listen() had not reached its `yield`")
        if ready.done():
            on_ready()
            await asyncio.wait([task, until], return_when=asyncio.FIRST_COMPLETED)
        await self._finish(task, "listen() had not stopped")

    @property
    def busy(self) -> bool:
        thread = PluginThread.existing(self.plugin)
        return bool(self._task and not self._task.done()) or bool(thread and thread.busy)

    async def until_idle(self) -> None:
        """Wait for a call that timed out, however long it takes to end."""
        while self._task and not self._task.done():
            await asyncio.wait([self._task], timeout=self._watched.time_limit)
            self._task.cancel()  # it may have swallowed the last one
        if (thread := PluginThread.existing(self.plugin)) and thread.busy:
            await thread.call(lambda: None)

    async def end(self) -> None:
        """Cancel whatever is under way, and give it a moment to clean up."""
        if self._task and self._task.cancel():
            await asyncio.wait([self._task], timeout=0.5)
        if (thread := PluginThread.existing(self.plugin)) and not thread.busy:
            thread.end()

    async def _listen(
        self, out: Recorder, kept: Kept, ready: asyncio.Future[None], until: asyncio.Future[None]
    ) -> None:
        """A task that the listener starts before its `yield` is part of it: they fail and end together."""
        assert isinstance(self.plugin, Listener)
        started: set[asyncio.Task[Any]] = set()
        _on_new_task.set(lambda task: None if ready.done() else started.add(task))
        try:
            async with lifecycle.listening(self.plugin, out, kept):
                kept.close_unclaimed()
                ready.set_result(None)
                running: set[asyncio.Future[Any]] = {until, *(task for task in started if not task.done())}
                while not until.done():
                    ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    for task in ended:
                        if not task.cancelled():
                            task.result()
        finally:
            if not kept:  # otherwise they may belong to what it keeps
                for task in started:
                    task.cancel()

    def _begin(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def as_plugin() -> None:
            running_plugin.set(self._watched)
            bind_contextvars(collector=self._name)
            with exit_as_error():
                await call

        self._task = asyncio.create_task(as_plugin())
        self._task.add_done_callback(lambda task: (call.close(), task.cancelled() or task.exception()))
        return self._task

    async def _finish(self, task: asyncio.Task[None], failure: str) -> None:
        await self._within_limit(task, task, failure)
        if task.cancelled():
            raise RuntimeError("the plugin raised CancelledError, or cancelled its own task")
        task.result()

    async def _within_limit(self, task: asyncio.Task[None], goal: asyncio.Future[None], failure: str) -> None:
        loop, allowed = asyncio.get_running_loop(), self._watched.time_limit
        for _ in range(3):
            due = loop.time() + allowed
            if (await asyncio.wait({task, goal}, timeout=allowed, return_when=asyncio.FIRST_COMPLETED))[0]:
                return
            # If the loop stood still, for another plugin or a suspend, this one has not had its time.
            allowed = min(loop.time() - due, self._watched.time_limit)
            if allowed < _STALL_SECONDS:
                break
        thread = PluginThread.existing(self.plugin)
        stack = stack_of_thread(thread.thread) if thread and thread.busy else stack_of_task(task)
        task.cancel()
        raise TimedOut(f"{failure} after {self._watched.time_limit:g}s", stack)


def settle(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


def _new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    task = asyncio.Task(coroutine, loop=loop, **options)
    if notify := _on_new_task.get():
        notify(task)
    return task
