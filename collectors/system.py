import os
from collections.abc import Callable
from fnmatch import fnmatch
from typing import Literal

import psutil

from spystats.sdk import Recorder, Sampler

Part = Literal["cpu", "load", "memory", "swap", "disk", "diskio", "network"]

METRICS = {
    "system.cpu.percent": ("%", "Share of all cores' time spent working since the last run."),
    "system.cpu.state_percent": ("%", "Share of all cores' time by state, such as user, system, iowait or steal."),
    "system.cpu.cores": (None, "Logical cores."),
    "system.load.1m": (None, "Load average over 1 minute."),
    "system.load.5m": (None, "Load average over 5 minutes."),
    "system.load.15m": (None, "Load average over 15 minutes."),
    "system.memory.total_bytes": ("bytes", "Physical memory."),
    "system.memory.used_bytes": ("bytes", "Memory that is not available to programs."),
    "system.memory.available_bytes": ("bytes", "Memory that programs can have without swapping."),
    "system.memory.percent": ("%", "Share of memory in use."),
    "system.swap.total_bytes": ("bytes", "Swap space."),
    "system.swap.used_bytes": ("bytes", "Swap space in use."),
    "system.swap.percent": ("%", "Share of swap space in use."),
    "system.disk.total_bytes": ("bytes", "A file system's size, by mount point."),
    "system.disk.used_bytes": ("bytes", "Space in use, by mount point."),
    "system.disk.free_bytes": ("bytes", "Space that ordinary users can still fill, by mount point."),
    "system.disk.percent": ("%", "Share of space in use, by mount point."),
    "system.diskio.read_bytes": ("bytes", "Bytes read, by device."),
    "system.diskio.written_bytes": ("bytes", "Bytes written, by device."),
    "system.diskio.reads": (None, "Read requests, by device."),
    "system.diskio.writes": (None, "Write requests, by device."),
    "system.network.received_bytes": ("bytes", "Bytes received, by interface."),
    "system.network.sent_bytes": ("bytes", "Bytes sent, by interface."),
    "system.network.received_packets": (None, "Packets received, by interface."),
    "system.network.sent_packets": (None, "Packets sent, by interface."),
    "system.network.errors": (None, "Errors in either direction, by interface."),
    "system.network.drops": (None, "Packets dropped in either direction, by interface."),
}

# Linux counts a guest's time twice: here, and under user or nice.
_COUNTED_TWICE = ("guest", "guest_nice")
_ALWAYS_FULL = ("squashfs", "erofs", "iso9660", "udf")
_NOT_WORKING = ("idle", "iowait")


class System(Sampler):
    """The host's CPU, load, memory, swap, disks, disk I/O and network."""

    parts: list[Part] = ["cpu", "load", "memory", "swap", "disk", "diskio", "network"]
    """What to measure."""
    mounts: list[str] = []
    """Mount points to measure. Default: `/`, and one for each other disk."""
    ignore_devices: list[str] = ["loop*", "ram*", "zram*", "veth*", "cali*", "lxc*"]
    """Globs of disks and network interfaces to leave out."""

    _cpu_before: dict[str, float] | None = None

    def sample(self, out: Recorder) -> None:
        for key, (unit, description) in METRICS.items():
            out.describe(key, unit=unit, description=description)
        for part in self.parts:
            measure: Callable[[Recorder], None] = getattr(self, f"_{part}")
            try:
                measure(out)
            except (OSError, NotImplementedError, psutil.Error) as error:
                out.reject(f"can't measure {part}: {error}")

    def _cpu(self, out: Recorder) -> None:
        out.gauge("system.cpu.cores", psutil.cpu_count() or 1)
        now = {state: spent for state, spent in psutil.cpu_times()._asdict().items() if state not in _COUNTED_TWICE}
        before, self._cpu_before = self._cpu_before, now
        if before is None:
            return
        spent = {state: max(0.0, now[state] - before[state]) for state in now}
        if elapsed := sum(spent.values()):
            working = sum(seconds for state, seconds in spent.items() if state not in _NOT_WORKING)
            out.gauge("system.cpu.percent", round(100 * working / elapsed, 2))
            for state in spent.keys() & {"user", "system", "iowait", "steal"}:
                out.gauge("system.cpu.state_percent", round(100 * spent[state] / elapsed, 2), label=state)

    def _load(self, out: Recorder) -> None:
        for span, load in zip(("1m", "5m", "15m"), os.getloadavg(), strict=True):
            out.gauge(f"system.load.{span}", round(load, 2))

    def _memory(self, out: Recorder) -> None:
        memory = psutil.virtual_memory()
        out.gauge("system.memory.total_bytes", memory.total)
        out.gauge("system.memory.used_bytes", memory.total - memory.available)
        out.gauge("system.memory.available_bytes", memory.available)
        out.gauge("system.memory.percent", memory.percent)

    def _swap(self, out: Recorder) -> None:
        swap = psutil.swap_memory()
        out.gauge("system.swap.total_bytes", swap.total)
        out.gauge("system.swap.used_bytes", swap.used)
        out.gauge("system.swap.percent", swap.percent)

    def _disk(self, out: Recorder) -> None:
        for mount in self.mounts or self._disk_mounts():
            try:
                usage = psutil.disk_usage(mount)
            except OSError as error:
                if self.mounts:
                    out.reject(f"can't measure {mount}: {error.strerror}")
                continue
            out.gauge("system.disk.total_bytes", usage.total, label=mount)
            out.gauge("system.disk.used_bytes", usage.used, label=mount)
            out.gauge("system.disk.free_bytes", usage.free, label=mount)
            out.gauge("system.disk.percent", usage.percent, label=mount)

    def _diskio(self, out: Recorder) -> None:
        for device, io in (psutil.disk_io_counters(perdisk=True, nowrap=False) or {}).items():
            if not self._ignores(device) and (io.read_count or io.write_count):
                out.total("system.diskio.read_bytes", io.read_bytes, label=device)
                out.total("system.diskio.written_bytes", io.write_bytes, label=device)
                out.total("system.diskio.reads", io.read_count, label=device)
                out.total("system.diskio.writes", io.write_count, label=device)

    def _network(self, out: Recorder) -> None:
        for interface, io in psutil.net_io_counters(pernic=True, nowrap=False).items():
            if not self._ignores(interface) and (io.packets_recv or io.packets_sent):
                out.total("system.network.received_bytes", io.bytes_recv, label=interface)
                out.total("system.network.sent_bytes", io.bytes_sent, label=interface)
                out.total("system.network.received_packets", io.packets_recv, label=interface)
                out.total("system.network.sent_packets", io.packets_sent, label=interface)
                out.total("system.network.errors", io.errin + io.errout, label=interface)
                out.total("system.network.drops", io.dropin + io.dropout, label=interface)

    def _disk_mounts(self) -> list[str]:
        by_device: dict[str, str] = {}
        for disk in sorted(psutil.disk_partitions(), key=lambda disk: len(disk.mountpoint)):
            # A container has single files mounted from the host's disk.
            if disk.fstype not in _ALWAYS_FULL and os.path.isdir(disk.mountpoint):
                by_device.setdefault(disk.device, disk.mountpoint)
        return sorted({"/", *by_device.values()})

    def _ignores(self, device: str) -> bool:
        return any(fnmatch(device, glob) for glob in self.ignore_devices)
