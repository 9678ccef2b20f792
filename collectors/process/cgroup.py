"""The figures of a cgroup v2, as the kernel's admin guide names its files."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from spystats.collectors.common.recording import Metrics
from spystats.sdk import Recorder, SpystatsError

METRICS: Metrics = {
    "cgroup.cpu_seconds": ("s", "CPU time used."),
    "cgroup.cpu_limit": ("cores", "The CPU quota, if there is one."),
    "cgroup.cpu_periods": (None, "Scheduling periods under the quota."),
    "cgroup.throttled_periods": (None, "Periods in which the quota ran out."),
    "cgroup.throttled_seconds": ("s", "Time spent waiting for more quota."),
    "cgroup.memory_bytes": ("bytes", "Memory charged to the cgroup, file cache included."),
    "cgroup.working_set_bytes": ("bytes", "That memory less the inactive file cache, as kubectl top shows it."),
    "cgroup.memory_limit_bytes": ("bytes", "The memory limit, if there is one."),
    "cgroup.swap_bytes": ("bytes", "Swap space in use."),
    "cgroup.oom_kills": (None, "Processes killed for lack of memory."),
    "cgroup.tasks": (None, "Processes and threads."),
    "cgroup.read_bytes": ("bytes", "Bytes read from block devices."),
    "cgroup.written_bytes": ("bytes", "Bytes written to block devices."),
    "cgroup.stalled_seconds": ("s", "Time in which some task waited, by resource: cpu, memory or io."),
}

_TOTALS = (
    ("cpu.stat", "usage_usec", "cgroup.cpu_seconds", 1e6),
    ("cpu.stat", "nr_periods", "cgroup.cpu_periods", 1),
    ("cpu.stat", "nr_throttled", "cgroup.throttled_periods", 1),
    ("cpu.stat", "throttled_usec", "cgroup.throttled_seconds", 1e6),
    ("memory.events", "oom_kill", "cgroup.oom_kills", 1),
)
_LEVELS = {
    "memory.current": "cgroup.memory_bytes",
    "memory.max": "cgroup.memory_limit_bytes",
    "memory.swap.current": "cgroup.swap_bytes",
    "pids.current": "cgroup.tasks",
}


def folder_of(pid: int, proc: Path = Path("/proc")) -> Path:
    """Where the agent can read a process's cgroup."""
    with suppress(FileNotFoundError):
        for line in (proc / str(pid) / "cgroup").read_text(errors="surrogateescape").splitlines():
            if line.startswith("0::/"):
                return _locate(line.removeprefix("0::"), proc / str(pid))
    raise SpystatsError(f"process {pid} is in no cgroup v2")


def _locate(group: str, process: Path) -> Path:
    if group.startswith("/.."):  # in another container, which has its own cgroup mounted
        return process / "root/sys/fs/cgroup"
    for mount in psutil.disk_partitions(all=True):
        if mount.fstype == "cgroup2":
            # A container without a cgroup namespace sees the host's path, but has only its own part mounted.
            whole = Path(mount.mountpoint + group)
            return whole if os.path.isdir(whole) else Path(mount.mountpoint)
    raise SpystatsError("no cgroup v2 file system is mounted")


def measure(folder: Path, out: Recorder, label: str | None) -> None:
    """A controller that is not enabled has no files, and so no rows."""

    def words(name: str) -> list[str]:
        try:
            return (folder / name).read_text().split()
        except OSError as error:
            if name == "cpu.stat":  # every cgroup has this one
                raise SpystatsError(f"can't read a cgroup v2 at {folder}: {error.strerror}") from None
            return []

    def table(name: str) -> dict[str, int]:
        cells = words(name)
        return dict(zip(cells[::2], map(int, cells[1::2]), strict=True))

    def assigned(name: str, field: str) -> list[int]:
        return [int(word.partition("=")[2]) for word in words(name) if word.startswith(f"{field}=")]

    tables = {name: table(name) for name in ("cpu.stat", "memory.events", "memory.stat")}
    for name, field, key, per_unit in _TOTALS:
        if field in tables[name]:
            out.total(key, tables[name][field] / per_unit, label=label)
    levels = {key: int(word) for name, key in _LEVELS.items() for word in words(name) if word != "max"}
    if "cgroup.memory_bytes" in levels:
        inactive = tables["memory.stat"].get("inactive_file", 0)
        levels["cgroup.working_set_bytes"] = max(0, levels["cgroup.memory_bytes"] - inactive)
    for key, level in levels.items():
        out.gauge(key, level, label=label)
    if (quota := words("cpu.max")) and quota[0] != "max":
        out.gauge("cgroup.cpu_limit", int(quota[0]) / int(quota[1]), label=label)
    for field, key in (("rbytes", "cgroup.read_bytes"), ("wbytes", "cgroup.written_bytes")):
        if by_device := assigned("io.stat", field):
            out.total(key, sum(by_device), label=label)
    for resource in ("cpu", "memory", "io"):
        if stalled := assigned(f"{resource}.pressure", "total"):
            out.total("cgroup.stalled_seconds", stalled[0] / 1e6, label=label, tags={"resource": resource})
