"""Small steps that many collectors take when they record."""

import asyncio
from collections.abc import Mapping

import structlog

from spystats.sdk import Collector, Recorder

log = structlog.get_logger()

Metrics = Mapping[str, tuple[str | None, str]]
"""Each key's unit and description."""


def describe_all(out: Recorder, metrics: Metrics) -> None:
    for key, (unit, description) in metrics.items():
        out.describe(key, unit=unit, description=description)


async def breathe(out: Recorder) -> None:
    """Between two slices of a large input: let other tasks run, and wait for the disk if need be."""
    await (out.commit() if out.crowded else asyncio.sleep(0))


def own_name(collector: Collector, type_: str) -> str | None:
    """The name given in the config. Two collectors of a type differ in it, so it keeps their series apart."""
    return None if collector.name in ("", type_) else collector.name


def log_change(collector: Collector, fault_before: str | None, fault: str | None) -> None:
    """For a check, to which a dead target is a reading and no failure of its own."""
    if fault and not fault_before:
        log.warning("target down", collector=collector.name, reason=fault)
    elif fault_before and not fault:
        log.info("target up again", collector=collector.name)
