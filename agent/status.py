"""The agent's account of itself: received = stored + pending + rejected + dropped."""

import time
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from spystats.agent.health import Health
from spystats.agent.runtime import HTTP_SOURCE, Agent
from spystats.delivery.backlog import SinkBacklog
from spystats.delivery.figures import Figures
from spystats.delivery.spool_file import SpoolUnavailable


async def gather_status(agent: Agent) -> dict[str, Any]:
    with suppress(SpoolUnavailable):
        await agent.pipeline.collect()
    figures = await agent.pipeline.figures()
    settings = agent.config.agent
    return {
        "version": _version(),
        "server": settings.server,
        "ready": agent.ready,
        "uptime": round(time.time() - agent.started_at, 1),
        "events": _events(agent, figures),
        "window": {
            "seconds": int(settings.window),
            "series": figures.open_series,
            "max_series": settings.max_series,
            "early_seals": figures.early_seals,
            "exploding_key": figures.exploding_key,
        },
        "spool": {
            "bytes": figures.spool_bytes,
            "max_bytes": int(settings.max_spool),
            "error": agent.pipeline.error,
            "damaged_files": figures.damaged_files,
        },
        "http": _source(agent.healths[HTTP_SOURCE]),
        "collectors": [
            _source(agent.healths[spec.name]) for spec in agent.config.collectors if spec.name in agent.healths
        ],
        "sinks": _sinks(agent, figures),
    }


@cache
def _version() -> str:
    return version("spystats")


def _events(agent: Agent, figures: Figures) -> dict[str, Any]:
    intakes = [health.intake for health in agent.healths.values()]
    rejected = sum(intake.rejected for intake in intakes)
    dropped_on_arrival: Counter[str] = sum((intake.dropped for intake in intakes), Counter())
    dropped = dropped_on_arrival + figures.dropped
    return {
        "received": figures.accepted + rejected + dropped_on_arrival.total(),
        "stored": figures.stored,
        "pending": figures.pending,
        "rejected": rejected,
        "dropped": dropped.total(),
        "dropped_by_cause": dict(dropped),
        "filtered": sum(intake.filtered for intake in intakes),
        "kernel_udp_drops": sum(intake.figures.get("kernel_udp_drops", 0) for intake in intakes),
    }


def _source(health: Health) -> dict[str, Any]:
    fields = msgspec.structs.asdict(health)
    intake = msgspec.structs.asdict(fields.pop("intake"))
    return {**fields, **intake, "dropped": dict(intake["dropped"])}


def _sinks(agent: Agent, figures: Figures) -> list[dict[str, Any]]:
    """The configured sinks, and then any removed one that still has a backlog."""
    couriers = agent.pipeline.couriers
    types = {spec.name: spec.type for spec in agent.config.sinks}
    sinks = []
    for name in {**couriers, **figures.backlogs}:
        courier, backlog = couriers.get(name), figures.backlogs.get(name, SinkBacklog())
        sinks.append(
            {
                "name": name,
                "type": types.get(name),
                "state": "removed" if courier is None else "failing" if courier.error else "ok",
                "destination": courier and courier.sink.destination,
                "error": courier and courier.error,
                "failures": courier.errors if courier else 0,
                "last_delivery": courier and courier.last_delivery,
                "backlog_batches": backlog.batches,
                "backlog_rows": backlog.rows,
                "set_aside_rows": backlog.set_aside_rows,
                "stored_rows": figures.stored_rows[name],
                "dropped_rows": figures.dropped_rows[name],
            }
        )
    return sinks
