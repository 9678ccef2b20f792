import os
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

import psutil

from spystats.collectors.common.recording import Metrics, describe_all, own_name
from spystats.collectors.process import cgroup
from spystats.collectors.process.usage import CPU, Usage, growth, usage_of
from spystats.sdk import ConfigError, Recorder, Sampler, SpystatsError
from spystats.sdk.errors import excerpt

METRICS: Metrics = {
    "process.count": (None, "Matching processes."),
    "process.cpu_percent": ("%", "CPU use since the last run; 100 is one whole core."),
    "process.cpu_seconds": ("s", "CPU time used."),
    "process.memory_bytes": ("bytes", "Resident memory. Shared pages count once for each process."),
    "process.threads": (None, "Threads."),
    "process.open_files": (None, "Open file descriptors."),
    "process.read_bytes": ("bytes", "Bytes read from storage."),
    "process.written_bytes": ("bytes", "Bytes written to storage."),
    "process.uptime_seconds": ("s", "The age of the oldest process."),
}

_PID_FILE_SLACK_SECONDS = 60


class Process(Sampler):
    """CPU, memory and I/O, summed over the processes that match every selector given; and a cgroup's figures."""

    program: str | None = None
    """A glob for the process's name, such as "nginx" or "php-fpm*"."""
    command_line: re.Pattern[str] | None = None
    """A regular expression that occurs in the command line."""
    pid_file: Path | None = None
    """A file that holds the process's id."""
    user: str | None = None
    """The name of the user that runs it."""
    children: bool = False
    """Add the descendants of the matching processes."""
    cgroup: bool = False
    """Measure the cgroup v2 of the oldest matching process, or with no selector the agent's own."""
    cgroup_path: Path | None = None
    """Measure the cgroup v2 in this folder."""

    _totals: dict[psutil.Process, Usage] | None = None
    _totals_at = 0.0
    _pids: frozenset[int] = frozenset()

    def validate(self) -> None:
        if not (self._selects or self.cgroup or self.cgroup_path):
            raise ConfigError('give "program", "command_line", "pid_file", "user", "cgroup" or "cgroup_path"')

    def sample(self, out: Recorder) -> None:
        describe_all(out, {**METRICS, **cgroup.METRICS})
        label = own_name(self, "process") or self.program or (self.pid_file.stem if self.pid_file else None)
        oldest = self._measure(out, label) if self._selects else os.getpid()
        try:
            if self.cgroup_path:
                cgroup.measure(self.cgroup_path, out, label)
            elif self.cgroup and oldest:
                cgroup.measure(cgroup.folder_of(oldest), out, label)
        except SpystatsError as error:
            if not self._selects:
                raise
            out.reject(str(error))

    @property
    def _selects(self) -> bool:
        return any((self.program, self.command_line, self.pid_file, self.user))

    def _measure(self, out: Recorder, label: str | None) -> int | None:
        """Returns the oldest process's id."""
        pids, now = frozenset(psutil.pids()), time.monotonic()
        levels: Counter[str] = Counter()
        totals: dict[psutil.Process, Usage] = {}
        births = []
        for process in self._matching(pids):
            with suppress(psutil.Error), process.oneshot():
                if process.status() != psutil.STATUS_ZOMBIE:
                    born = process.create_time()
                    own_levels, totals[process] = _levels(process), usage_of(process, children=self.children)
                    levels.update(own_levels)
                    births.append((born, process.pid))
        out.gauge("process.count", len(totals), label=label)
        for key, level in levels.items():
            out.gauge(key, level, label=label)
        if self._totals is not None and totals:
            grown = growth(self._totals, totals, self._pids)
            for key, amount in grown.items():
                out.count(key, round(amount, 6), label=label)
            share = grown[CPU] / (now - self._totals_at)
            out.gauge("process.cpu_percent", round(100 * share, 2), label=label)
        # One that has exited is remembered until its parent has taken over its counters.
        unreaped = {old: usage for old, usage in (self._totals or {}).items() if old not in totals and _is_zombie(old)}
        self._totals, self._totals_at, self._pids = unreaped | totals, now, pids
        if not births:
            return None
        born, pid = min(births)
        out.gauge("process.uptime_seconds", max(0, round(time.time() - born)), label=label)
        return pid

    def _matching(self, pids: frozenset[int]) -> set[psutil.Process]:
        found = set()
        for pid in pids & _pids_in(self.pid_file) if self.pid_file else pids:
            with suppress(psutil.Error):
                if self._matches(process := psutil.Process(pid)):
                    found.add(process)
        return found | _descendants(found, pids) if self.children and found else found

    def _matches(self, process: psutil.Process) -> bool:
        if self.program and not fnmatchcase(process.name(), self.program):
            return False
        if self.user and process.username() != self.user:
            return False
        if self.command_line:
            return bool(self.command_line.search(" ".join(process.cmdline())))
        return bool(self.program) or not self._has_reused_id(process)

    def _has_reused_id(self, process: psutil.Process) -> bool:
        """Whether it began after the pid file was written. One that matched before stays, should the clock be set."""
        if self.pid_file and process not in (self._totals or ()):
            with suppress(OSError):
                return process.create_time() > self.pid_file.stat().st_mtime + _PID_FILE_SLACK_SECONDS
        return False


def _is_zombie(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() == psutil.STATUS_ZOMBIE
    return False


def _levels(process: psutil.Process) -> dict[str, int]:
    levels = {"process.memory_bytes": process.memory_info().rss, "process.threads": process.num_threads()}
    with suppress(psutil.AccessDenied):
        levels["process.open_files"] = process.num_fds()
    return levels


def _descendants(parents: set[psutil.Process], pids: frozenset[int]) -> set[psutil.Process]:
    """In one pass over all processes, where psutil would make one for each parent."""
    children = defaultdict(list)
    for pid in pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
    found = list(parents)
    for process in found:
        found += children.pop(process.pid, ())
    return set(found)


def _pids_in(pid_file: Path) -> set[int]:
    """The first line counts: PostgreSQL, for one, writes more below it."""
    try:
        with pid_file.open(encoding="utf-8-sig", errors="replace") as file:
            words = file.read(256).split()
        return {int(words[0])} if words else set()
    except FileNotFoundError:
        return set()
    except OSError as error:
        raise SpystatsError(f"can't read {pid_file}: {error.strerror}") from None
    except ValueError:
        raise SpystatsError(f"{pid_file} starts with {excerpt(words[0], 20)}, not a process id") from None
