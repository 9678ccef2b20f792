"""How much some processes have used since the last look."""

from collections import defaultdict
from collections.abc import Container, Mapping
from contextlib import suppress
from typing import NamedTuple

import psutil

CPU = "process.cpu_seconds"
_CHILDRENS_CPU = "children"


class Usage(NamedTuple):
    parent: int
    totals: dict[str, float]
    """Its cumulative counters, less those that only its owner may read."""


def usage_of(process: psutil.Process, *, children: bool) -> Usage:
    cpu = process.cpu_times()
    totals = {CPU: cpu.user + cpu.system}
    if children:
        totals[_CHILDRENS_CPU] = cpu.children_user + cpu.children_system
    with suppress(psutil.AccessDenied, AttributeError):  # macOS has no such counters
        io = process.io_counters()
        totals |= {"process.read_bytes": io.read_bytes, "process.written_bytes": io.write_bytes}
    return Usage(process.ppid(), totals)


def growth(
    before: Mapping[psutil.Process, Usage], now: Mapping[psutil.Process, Usage], older: Container[int]
) -> dict[str, float]:
    """Process by process, since a sum would fall whenever one exits. `older` are all ids at the last look."""
    inherited = _inherited(before, now)
    grown: dict[str, float] = defaultdict(float)
    for process, (_, totals) in now.items():
        # One that ran unmatched until now has a past that is not this interval's.
        unknown = totals if process.pid in older else dict.fromkeys(totals, 0)
        earlier = before[process].totals if process in before else unknown
        for key, total in totals.items():
            counted = earlier.get(key, total) + inherited.get((process.pid, key), 0)
            grown[CPU if key == _CHILDRENS_CPU else key] += max(0, total - counted)
    return grown


def _inherited(
    before: Mapping[psutil.Process, Usage], now: Mapping[psutil.Process, Usage]
) -> dict[tuple[int, str], float]:
    """A parent that collects a child's exit takes over its counters, with what was already counted of them."""
    gone = {process.pid: usage for process, usage in before.items() if process not in now and not process.is_running()}
    inherited: dict[tuple[int, str], float] = defaultdict(float)
    for heir, totals in gone.values():
        for _ in gone:
            if heir not in gone:
                break
            heir = gone[heir].parent
        for key, total in totals.items():
            inherited[heir, _CHILDRENS_CPU if key == CPU else key] += total
    return inherited
