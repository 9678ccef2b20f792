"""The running agent: its collectors, pipeline and configuration, and changing them without a stop."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from spystats.agent.config import Config
from spystats.agent.health import Health
from spystats.agent.late_sink import LateSink
from spystats.agent.supervisor import Supervisor
from spystats.delivery.ledger import Limits
from spystats.delivery.pipeline import Pipeline, open_pipeline
from spystats.sdk import Collector, ConfigError, Recorder, Sink
from spystats.sdk.plugins import Kept

HTTP_SOURCE = "/v1/events"
_READY_SECONDS = 3


@asynccontextmanager
async def open_agent(config: Config) -> AsyncIterator["Agent"]:
    """An agent that delivers its spool. `start_collectors` and `finish` are up to the caller."""
    async with open_pipeline(config.agent.state_dir, _limits(config), _sinks(config)) as pipeline:
        yield Agent(config, pipeline)


class Agent:
    def __init__(self, config: Config, pipeline: Pipeline) -> None:
        self.config = config
        self.pipeline = pipeline
        self.started_at = time.time()
        self.ready = False
        self.supervisors: dict[str, Supervisor] = {}
        self.healths = {HTTP_SOURCE: Health("http", "http", state="ok")}
        """Of every source there has been, so that totals outlast a reload."""
        self.http_recorder = self._http_recorder()

    async def start_collectors(self, kept: dict[str, Kept] | None = None) -> None:
        """Start those not running, and give the listeners a moment to bind."""
        kept = kept or {}
        for spec in self.config.collectors:
            if spec.name not in self.supervisors:
                health = self.healths.setdefault(spec.name, Health(spec.name, spec.type))
                health.type = spec.type
                held = kept.pop(spec.name, None) or Kept()
                self.supervisors[spec.name] = Supervisor(spec, health, held, self.pipeline, self._recorder)
        for unused in kept.values():
            unused.close()
        starting = [asyncio.create_task(supervisor.started.wait()) for supervisor in self.supervisors.values()]
        if starting:
            await asyncio.wait(starting, timeout=_READY_SECONDS)

    async def reload(self, config: Config) -> None:
        """Restart only what changed. Listeners hand their sockets on, so nothing sent is missed."""
        old = self.config
        if (config.agent.state_dir, config.http.listen) != (old.agent.state_dir, old.http.listen):
            raise ConfigError(f'{config.source}: changing "state_dir" or "listen" needs a restart')
        same_rules = _shared_rules(config) == _shared_rules(old)
        config = replace(
            config,
            sinks=[next((was for was in old.sinks if was.same_as(spec)), spec) for spec in config.sinks],
            collectors=[
                running.spec if same_rules and running and running.spec.same_as(spec) else spec
                for spec in config.collectors
                for running in [self.supervisors.get(spec.name)]
            ],
        )
        await self.pipeline.configure(_limits(config), _sinks(config))
        self.config = config
        self.http_recorder = self._http_recorder()
        kept = await self._stop(
            [name for name, running in self.supervisors.items() if running.spec not in config.collectors]
        )
        await self.start_collectors(_follow_renames(kept, old, config))

    async def stop_collectors(self) -> None:
        for kept in (await self._stop(list(self.supervisors))).values():
            kept.close()

    async def _stop(self, names: list[str]) -> dict[str, Kept]:
        stopping = [self.supervisors.pop(name) for name in names]
        await asyncio.gather(*(supervisor.stop() for supervisor in stopping))
        return {supervisor.spec.name: supervisor.kept for supervisor in stopping}

    def _recorder(self, collector: Collector, state: bytes | None) -> Recorder:
        window, server, aliases = _shared_rules(self.config)
        return collector.recorder(window=window, server=server, aliases=aliases, state=state)

    def _http_recorder(self) -> Recorder:
        recorder = self._recorder(Collector(), None)
        recorder.intake = self.healths[HTTP_SOURCE].intake
        return recorder


def _follow_renames(kept: dict[str, Kept], old: Config, new: Config) -> dict[str, Kept]:
    """A collector that vanished leaves its sockets to a new one of its type."""
    types = {spec.name: spec.type for spec in old.collectors}
    vanished = [name for name in kept if name not in {spec.name for spec in new.collectors}]
    for spec in new.collectors:
        if spec.name not in types and (was := next((name for name in vanished if types[name] == spec.type), None)):
            vanished.remove(was)
            kept[spec.name] = kept.pop(was)
    return kept


def _shared_rules(config: Config) -> tuple[float, str | None, dict[str, list[str]]]:
    return float(config.agent.window), config.agent.server, config.dimensions.aliases


def _limits(config: Config) -> Limits:
    agent = config.agent
    return Limits(float(agent.window), agent.max_series, agent.max_window_memory, agent.max_spool)


def _sinks(config: Config) -> list[Sink]:
    return [spec.plugin or LateSink(spec) for spec in config.sinks]
