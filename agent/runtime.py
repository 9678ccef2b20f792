"""The running agent: its collectors, pipeline and configuration, and changing them without a stop."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from spystats.agent.config import Config
from spystats.agent.discovery import Plugin
from spystats.agent.guarded_sink import guarded
from spystats.agent.half_written import refuse_half_written
from spystats.agent.health import Health
from spystats.agent.specs import Spec
from spystats.agent.supervisor import Supervisor
from spystats.delivery.ledger import Limits
from spystats.delivery.pipeline import Pipeline, open_pipeline
from spystats.sdk import Collector, ConfigError, Recorder
from spystats.sdk.plugin_recorder import PluginRecorder

HTTP_SOURCE = "/v1/events"
_READY_SECONDS = 3
_HAND_OVER_SECONDS = 30


@asynccontextmanager
async def open_agent(config: Config) -> AsyncIterator["Agent"]:
    """An agent that delivers its spool. `start_collectors` and `finish` are up to the caller."""
    async with open_pipeline(config.agent.state_dir, _limits(config), list(map(guarded, config.sinks))) as pipeline:
        yield Agent(config, pipeline)


class Agent:
    def __init__(self, config: Config, pipeline: Pipeline) -> None:
        self.config = config
        self.pipeline = pipeline
        self.started_at = time.time()
        self.ready = False
        self.supervisors: dict[str, Supervisor] = {}
        self._retiring: list[Supervisor] = []
        self.healths = {HTTP_SOURCE: Health("http", "http", state="ok")}
        """Of every source there has been, so that totals outlast a reload."""
        self.http_recorder = self._http_recorder()

    async def start_collectors(self) -> None:
        """Start them all, and give the listeners a moment to bind."""
        await _until_started([self._start(spec) for spec in self.config.collectors], _READY_SECONDS)

    async def reload(self, config: Config) -> None:
        """Restart only what changed. Listeners hand their sockets on, so nothing sent is missed."""
        old = self.config
        await refuse_half_written(old, config)
        if (config.agent.state_dir, config.http.listen) != (old.agent.state_dir, old.http.listen):
            raise ConfigError(f'{config.source}: changing "state_dir" or "listen" needs a restart')
        _refuse_breaking(old.collectors, config.collectors)
        _refuse_breaking(old.sinks, config.sinks)
        same_rules = _shared_rules(config) == _shared_rules(old)
        config = replace(
            config,
            sinks=_keep_unchanged(old.sinks, config.sinks),
            collectors=_keep_unchanged(old.collectors if same_rules else [], config.collectors),
        )
        couriers = self.pipeline.couriers
        sinks = [
            couriers[spec.name].sink if spec in old.sinks and spec.name in couriers else guarded(spec)
            for spec in config.sinks
        ]
        await self.pipeline.configure(_limits(config), sinks)
        self.config = config
        self.http_recorder = self._http_recorder()
        await self._replace_collectors()

    async def stop_collectors(self) -> None:
        stopping = [*self.supervisors.values(), *self._retiring]
        self.supervisors, self._retiring = {}, []
        await asyncio.gather(*(supervisor.stop() for supervisor in stopping))

    async def _replace_collectors(self) -> None:
        """Each newcomer waits only for those it takes over from, so a slow sampler keeps no socket waiting."""
        wanted = set(self.config.collectors)
        names = [name for name, running in self.supervisors.items() if running.spec not in wanted]
        leaving = {name: self.supervisors.pop(name) for name in names}
        self._retiring = [earlier for earlier in self._retiring if not earlier.ended.done()] + list(leaving.values())
        for supervisor in leaving.values():
            supervisor.retire()
        listeners = [supervisor for supervisor in leaving.values() if supervisor.listens]
        coming = [spec for spec in self.config.collectors if spec.name not in self.supervisors]
        renamed = _renames(leaving, coming)
        predecessors = {earlier.spec.name: earlier for earlier in self._retiring} | renamed
        for name, earlier in renamed.items():
            if name not in self.healths:
                self.healths[name] = self.healths.pop(earlier.spec.name)
        started = [
            self._start(spec, predecessors.get(spec.name), [was for was in listeners if was.spec.type == spec.type])
            for spec in coming
        ]
        await _until_started([supervisor for supervisor in started if supervisor.listens], _HAND_OVER_SECONDS)
        await asyncio.gather(*(listener.stop() for listener in listeners))

    def _start(
        self, spec: Spec[Collector], predecessor: Supervisor | None = None, others: Sequence[Supervisor] = ()
    ) -> Supervisor:
        health = self.healths.setdefault(spec.name, Health(spec.name, spec.type))
        health.name, health.type = spec.name, spec.type
        self.supervisors[spec.name] = Supervisor(spec, health, self.pipeline, self._recorder, predecessor, others)
        return self.supervisors[spec.name]

    def _recorder(self, collector: Collector, state: bytes | None) -> PluginRecorder:
        window, server, aliases = _shared_rules(self.config)
        return collector.recorder(window=window, server=server, aliases=aliases, state=state)

    def _http_recorder(self) -> Recorder:
        recorder = self._recorder(Collector(), None)
        recorder.intake = self.healths[HTTP_SOURCE].intake
        return recorder


async def _until_started(supervisors: list[Supervisor], timeout: float) -> None:
    if supervisors:
        await asyncio.wait([supervisor.started for supervisor in supervisors], timeout=timeout)


def _keep_unchanged(old: list[Spec[Plugin]], new: list[Spec[Plugin]]) -> list[Spec[Plugin]]:
    before = {spec.name: spec for spec in old}
    return [was if (was := before.get(spec.name)) and was.same_as(spec) else spec for spec in new]


def _refuse_breaking(old: list[Spec[Plugin]], new: list[Spec[Plugin]]) -> None:
    """An edit that no longer imports must not replace code that works."""
    working = {spec.type for spec in old if spec.plugin is not None}
    for spec in new:
        if spec.failure is not None and spec.type in working:
            raise spec.failure


def _renames(leaving: Mapping[str, Supervisor], coming: list[Spec[Collector]]) -> dict[str, Supervisor]:
    """By new name, the collectors whose table differs in nothing but its name."""
    new_names = {spec.name for spec in coming}
    vanished = [supervisor for name, supervisor in leaving.items() if name not in new_names]
    renamed = {}
    for spec in (spec for spec in coming if spec.name not in leaving):
        for was in vanished:
            if (was.spec.type, {**was.spec.table, "name": ""}) == (spec.type, {**spec.table, "name": ""}):
                renamed[spec.name] = was
                vanished.remove(was)
                break
    return renamed


def _shared_rules(config: Config) -> tuple[float, str | None, dict[str, list[str]]]:
    return float(config.agent.window), config.agent.server, config.dimensions.aliases


def _limits(config: Config) -> Limits:
    agent = config.agent
    return Limits(float(agent.window), agent.max_series, agent.max_window_memory, agent.max_spool)
