"""Running one collector: its schedule, time limit and restarts."""

import asyncio
import sys
import threading
import time
import traceback
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

from spystats.agent.health import Health
from spystats.agent.specs import Spec
from spystats.agent.watchdog import running_plugin
from spystats.delivery.pipeline import Pipeline
from spystats.sdk import Collector, Listener, Recorder, Sampler, SpystatsError
from spystats.sdk.lifecycle import exit_as_error, in_daemon_thread, listening, sample
from spystats.sdk.plugins import Kept

STOP_SECONDS = 3
_STABLE_SECONDS = 30


class Supervisor:
    def __init__(
        self,
        spec: Spec[Collector],
        health: Health,
        kept: Kept,
        pipeline: Pipeline,
        make_recorder: Callable[[Collector, bytes | None], Recorder],
    ) -> None:
        self.spec = spec
        self.health = health
        self.kept = kept
        self.started = asyncio.Event()
        """Set once a listener's first try is over, whichever way it went; for a sampler, at once."""
        self._pipeline = pipeline
        self._make_recorder = make_recorder
        self._out: Recorder | None = None
        self._stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._call: asyncio.Task[None] | None = None
        self._task = asyncio.create_task(self._run(), name=f"collector {spec.name}")

    @property
    def time_limit(self) -> float:
        return self.spec.plugin.time_limit if self.spec.plugin else 10

    def blocked_the_loop(self, seconds: float, stack: str) -> None:
        self.health.blocked_the_loop(seconds, stack)

    async def stop(self) -> None:
        """Let the plugin finish and hand over its events. One that won't is left behind."""
        self._stopping.set_result(None)
        await asyncio.wait([self._task], timeout=STOP_SECONDS)
        if not self._task.done():
            self.health.failed(SpystatsError(f"it did not stop within {STOP_SECONDS}s"))
            if unfinished := [task for task in (self._call, self._task) if task and task.cancel()]:
                await asyncio.wait(unfinished, timeout=0.5)
        if self._out is not None:
            self._pipeline.detach(self._out)
        self.health.log_losses(now_or_never=True)

    async def _run(self) -> None:
        while self._out is None and not self._stopping.done():
            try:
                plugin = await self._prepare()
            except Exception as error:
                self.started.set()
                await self._sleep(self.health.failed(error))
        if self._out is None:
            return
        if isinstance(plugin, Listener):
            await self._keep_listening(plugin, self._out)
        elif isinstance(plugin, Sampler):
            self.kept.close()
            self.started.set()
            await self._keep_sampling(plugin, self._out)

    async def _prepare(self) -> Collector:
        plugin = self.spec.plugin
        if plugin is None:
            if self.spec.failure is not None and not self.started.is_set():
                raise self.spec.failure
            plugin = await asyncio.wrap_future(in_daemon_thread(self.spec.require, f"load {self.spec.name}"))
        out = self._make_recorder(plugin, await self._pipeline.saved_state(self.spec.name))
        out.intake = self.health.intake
        out.before_drain.append(self.health.log_losses)
        self._pipeline.attach(out, self.spec.name)
        self._out = out
        return plugin

    async def _keep_sampling(self, sampler: Sampler, out: Recorder) -> None:
        while not self._stopping.done():
            pause = await self._sample_once(sampler, out)
            self._pipeline.hand_over(out)
            # From the present time, so that ticks missed in a long run or a suspend are skipped.
            due = ((time.time() + pause) // sampler.interval + 1) * sampler.interval
            while 0 < (left := due - time.time()) <= pause + sampler.interval + 1 and not self._stopping.done():
                await self._sleep(min(left, 60))
        try:
            await self._start_call(sampler.close())
        except Exception as error:
            self.health.failed(error)

    async def _sample_once(self, sampler: Sampler, out: Recorder) -> float:
        """Returns the least time to wait before the next run."""
        health, began = self.health, time.monotonic()
        health.runs += 1
        health.last_run = time.time()
        run = self._start_call(sample(sampler, out))
        await asyncio.wait([run], timeout=sampler.time_limit)
        if not run.done():
            pause = health.failed(SpystatsError(f"timed out after {sampler.time_limit:g}s"), _stack_of(run, sampler))
            run.cancel()
            await asyncio.wait([run])  # runs never overlap, however long this one takes to end
            _error_of(run)
        elif error := _error_of(run):
            pause = health.failed(error)
        else:
            pause = 0
            health.succeeded()
            health.proved_stable()
        health.last_duration = round(time.monotonic() - began, 6)
        return pause

    async def _keep_listening(self, listener: Listener, out: Recorder) -> None:
        while True:
            began = time.monotonic()
            run = self._start_call(self._listen(listener, out))
            await asyncio.wait([run])
            self.started.set()
            if time.monotonic() - began > _STABLE_SECONDS:
                self.health.proved_stable()
            if error := _error_of(run):
                await self._sleep(self.health.failed(error))
            if self._stopping.done():
                return

    async def _listen(self, listener: Listener, out: Recorder) -> None:
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(listener.time_limit) as limit:
                    await stack.enter_async_context(listening(listener, out, self.kept))
            except TimeoutError as error:
                if limit.expired():
                    raise TimeoutError(f"listen() did not reach its `yield` within {listener.time_limit:g}s") from error
                raise
            finally:
                self.kept.close_unclaimed()
            self.health.runs += 1
            self.health.last_run = time.time()
            self.health.succeeded()
            self.started.set()
            await asyncio.shield(self._stopping)

    def _start_call(self, call: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def as_plugin() -> None:
            running_plugin.set(self)
            with exit_as_error():
                await call

        self._call = asyncio.create_task(as_plugin())
        return self._call

    async def _sleep(self, seconds: float) -> None:
        await asyncio.wait([self._stopping], timeout=seconds)


def _error_of(run: asyncio.Task[None]) -> BaseException | None:
    return RuntimeError("the plugin cancelled its own task") if run.cancelled() else run.exception()


def _stack_of(run: asyncio.Task[None], sampler: Sampler) -> str:
    """Where a sampler hangs: in its thread, or at the end of its chain of awaits."""
    for thread in threading.enumerate():
        if thread.name == f"sampler {sampler.name}":
            with suppress(KeyError):
                return "".join(traceback.format_stack(sys._current_frames()[thread.ident or 0])[3:]).rstrip()
    frames = []
    awaited: object = run.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append((frame, frame.f_lineno))
        awaited = getattr(awaited, "cr_await", None)
    return "".join(traceback.StackSummary.extract(iter(frames[2:])).format()).rstrip()
