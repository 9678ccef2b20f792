"""Background work on the database."""

import asyncio
import random
import time

import structlog

from spystats.agent.config import Config
from spystats.agent.runtime import Agent
from spystats.db import HasDatabase
from spystats.sdk.errors import explain, trace

log = structlog.get_logger()

_FIRST_PASS_SECONDS = 10
_RELOAD_SECONDS = 5


async def keep_up(agent: Agent) -> None:
    """Runs from when the agent is ready until it is cancelled."""
    last_error, upkeep = None, _Upkeep()
    await asyncio.sleep(min(agent.config.rollups.interval, _FIRST_PASS_SECONDS))
    while True:
        try:
            await upkeep.one_pass(agent.config)
            last_error = None
        except Exception as error:
            if explain(error) != last_error:
                log.warning("rollups failed", error=explain(error), **trace(error))
            last_error = explain(error)
        # Agents that started together drift apart, and a reload may shorten the wait.
        finished, stretch = time.monotonic(), random.uniform(0.8, 1)
        while (left := finished + agent.config.rollups.interval * stretch - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _RELOAD_SECONDS))


class _Upkeep:
    _has_lease = False
    """Still true after a pass that failed: without the database, it can't have given the lease up."""

    async def one_pass(self, config: Config) -> None:
        if not config.rollups.enabled or not any(isinstance(spec.plugin, HasDatabase) for spec in config.sinks):
            return
        from spystats.query.upkeep import catch_up, claim

        _, database = config.first_sql_sink()
        self._has_lease = await claim(database) or self._has_lease
        if not self._has_lease:
            return
        outcome = await catch_up(database, config.retention, settle=config.rollups.settle)
        self._has_lease = False
        if outcome.hours_built:
            log.debug("rolled up", hours=outcome.hours_built)
        if outcome.rows_expired:
            log.info("raw rows expired", rows=outcome.rows_expired)
