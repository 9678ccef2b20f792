"""Running one collector: its schedule, its restarts, and taking over from the one that it replaces."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from spystats.agent.health import Health, TimedOut
from spystats.agent.runner import Runner, settle
from spystats.agent.specs import Spec
from spystats.delivery.pipeline import Pipeline
from spystats.sdk import Collector, Listener, SpystatsError
from spystats.sdk.kept import Kept
from spystats.sdk.plugin_recorder import PluginRecorder
from spystats.sdk.plugins import sample_interval

# How long a stopping agent waits. A listener may hold events, while a sampler's run can be repeated.
SAMPLER_STOP_SECONDS = 3
LISTENER_STOP_SECONDS = 10
_STABLE_SECONDS = 30


class Supervisor:
    def __init__(
        self,
        spec: Spec[Collector],
        health: Health,
        pipeline: Pipeline,
        make_recorder: Callable[[Collector, bytes | None], PluginRecorder],
        predecessor: "Supervisor | None" = None,
        others: Sequence["Supervisor"] = (),
    ) -> None:
        """It starts once `predecessor` and `others` have ended, and may claim what they kept open."""
        loop = asyncio.get_running_loop()
        self.spec = spec
        self.health = health
        self.kept: Kept = Kept([predecessor.kept if predecessor else Kept(), *(other.kept for other in others)])
        self.started: asyncio.Future[None] = loop.create_future()
        """Done once a listener's first try is over, whichever way it went, or a sampler's first run begins."""
        self._pipeline = pipeline
        self._make_recorder = make_recorder
        self._predecessor = predecessor
        self._runner: Runner | None = None
        self._out: PluginRecorder | None = None
        self._stopping: asyncio.Future[None] = loop.create_future()
        awaited = [earlier.ended for earlier in (predecessor, *others) if earlier]
        self.ended: asyncio.Task[None] = loop.create_task(self._run(awaited), name=f"collector {spec.name}")

    @property
    def listens(self) -> bool:
        return isinstance(self.spec.plugin, Listener)

    def retire(self) -> None:
        """Have the plugin finish, within its time limit, and hand over its events."""
        settle(self._stopping)

    async def stop(self) -> None:
        """Like `retire`, but one that takes long is left behind."""
        self.retire()
        patience = LISTENER_STOP_SECONDS if self.listens else SAMPLER_STOP_SECONDS
        await asyncio.wait([self.ended], timeout=patience)
        if self.ended.cancel():
            self.health.failed(SpystatsError(f"it did not stop within {patience}s"), will_retry=False)
            await asyncio.wait([self.ended])
        self.kept.close()

    async def _run(self, awaited: list[asyncio.Task[None]]) -> None:
        try:
            if awaited:
                await asyncio.wait(awaited)
            self.health.start_afresh()
            while self._out is None and not self._stopping.done():
                try:
                    await self._prepare()
                except Exception as error:
                    await self._recover_from(error)
            if self._runner and self._out:
                await (self._keep_listening if self.listens else self._keep_sampling)(self._runner, self._out)
        finally:
            settle(self.started)
            await self._hand_over()

    async def _prepare(self) -> None:
        if self._runner is None:
            if self.spec.failure is not None and not self.started.done():
                raise self.spec.failure
            plugin = await self.spec.loaded()
            self.health.settings = plugin
            self._runner = Runner(plugin, self.health)
        earlier = self._predecessor and self._predecessor._out
        if earlier and earlier.abandoned:
            earlier = None
        saved = None if earlier else await self._pipeline.saved_state(self.spec.name)
        await self._runner.start()
        out = self._make_recorder(self._runner.plugin, saved)
        if earlier:  # so the state follows a new name, and no socket waits for the disk
            out.state = dict(earlier.state)
        out.intake, out.word_reason = self.health.intake, self.health.fit_to_show
        out.before_drain.append(self.health.log_losses)
        self._pipeline.attach(out, self.spec.name)
        self._pipeline.hand_over(out)
        self._out, self._predecessor = out, None

    async def _keep_sampling(self, runner: Runner, out: PluginRecorder) -> None:
        settle(self.started)
        interval = sample_interval(runner.plugin) or 0
        while not self._stopping.done():
            pause = await self._sample_once(runner, out)
            self._pipeline.hand_over(out)
            # From the present time, so that ticks missed in a long run or a suspend are skipped.
            due = ((time.time() + pause) // interval + 1) * interval
            # A longer wait than was planned means that the clock was set back.
            while 0 < (left := due - time.time()) <= pause + interval + 1 and not self._stopping.done():
                await self._sleep(min(left, 60))
        try:
            if not runner.busy:
                await runner.close()
        except Exception as error:
            self.health.failed(error, will_retry=False)

    async def _sample_once(self, runner: Runner, out: PluginRecorder) -> float:
        """Returns the least time to wait before the next run."""
        health, began = self.health, time.monotonic()
        health.runs += 1
        health.last_run = time.time()
        try:
            await runner.sample(out)
        except Exception as error:
            pause = health.failed(error, will_retry=not self._stopping.done())
            await self._until_idle()
        else:
            pause = 0
            health.succeeded()
            health.proved_stable()
        health.last_duration = round(time.monotonic() - began, 6)
        return pause

    async def _keep_listening(self, runner: Runner, out: PluginRecorder) -> None:
        while not self._stopping.done():
            began = time.monotonic()
            try:
                await runner.listen(out, self.kept, self._stopping, self._on_ready)
            except Exception as error:
                if time.monotonic() - began > _STABLE_SECONDS and not isinstance(error, TimedOut):
                    self.health.proved_stable()
                await self._recover_from(error)
            else:
                if not self._stopping.done():  # it swallowed the failure of one of its tasks
                    await self._recover_from(SpystatsError("listen() ended by itself"))

    def _on_ready(self) -> None:
        self.health.runs += 1
        self.health.last_run = time.time()
        self.health.succeeded()
        settle(self.started)

    async def _recover_from(self, error: Exception) -> None:
        pause = self.health.failed(error, will_retry=not self._stopping.done())
        settle(self.started)
        await self._until_idle()
        await self._sleep(pause)

    async def _until_idle(self) -> None:
        """Calls never overlap, however long one takes to end. Only a stop cuts the wait short."""
        if self._runner and self._runner.busy:
            idle = asyncio.create_task(self._runner.until_idle())
            try:
                await asyncio.wait([idle, self._stopping], return_when=asyncio.FIRST_COMPLETED)
                await asyncio.wait([idle], timeout=0.5)
            finally:
                idle.cancel()

    async def _hand_over(self) -> None:
        if self._runner:
            with suppress(asyncio.CancelledError):
                await self._runner.end()
            if self._out:
                if self._runner.busy and not self.listens:
                    self._out.abandon_run()
                self._pipeline.detach(self._out)
        self.health.log_losses(now_or_never=True)

    async def _sleep(self, seconds: float) -> None:
        await asyncio.wait([self._stopping], timeout=seconds)
