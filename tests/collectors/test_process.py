import getpass
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack

import psutil
import pytest

from spystats.collectors.process import METRICS, Process, cgroup
from spystats.sdk import ConfigError, SpystatsError
from support.collecting import tags, undocumented, values
from support.waiting import wait_for

WORKER = """
import subprocess, sys, time
ballast = b"x" * 30_000_000
child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
print(flush=True)
for line in sys.stdin:
    until = time.process_time() + float(line)
    while time.process_time() < until:
        pass
    print(flush=True)
"""

CGROUP = {
    "cpu.stat": "usage_usec {0}500000\nuser_usec 1\nnr_periods {0}0\nnr_throttled {0}\nthrottled_usec {0}000\n",
    "cpu.max": "150000 100000\n",
    "memory.current": "9000\n",
    "memory.max": "max\n",
    "memory.swap.current": "0\n",
    "memory.stat": "anon 5000\ninactive_file 2000\n",
    "memory.events": "low 0\noom 9\noom_kill {0}\n",
    "pids.current": "4\n",
    "io.stat": "8:0 rbytes={0}00 wbytes=5 rios=1\n8:16 rbytes={0}0 wbytes={0} rios=1\n",
    "cpu.pressure": "some avg10=0.00 avg60=0.00 avg300=0.00 total={0}000000\nfull avg10=0.00 total=0\n",
}


class Workers(ExitStack):
    def __init__(self):
        super().__init__()
        self.mark = f"worker-{uuid.uuid4()}"

    def start(self):
        command = [sys.executable, "-Sc", WORKER, self.mark]
        worker = self.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
        worker.stdout.readline()
        return worker

    def burn(self, worker, seconds):
        worker.stdin.write(f"{seconds}\n".encode())
        worker.stdout.readline()


@pytest.fixture
def workers():
    with Workers() as workers:
        yield workers


def by_key(rows):
    return {row.stat_key.partition(".")[2]: row.numeric_value for row in rows}


def test_matching_processes_are_summed(running, workers):
    workers.start(), workers.start()
    collector = running(Process(command_line=workers.mark, name="app"))
    collector.sample()
    rows = collector.sample()
    found = by_key(rows)
    assert (found["count"], found["threads"], found["open_files"]) == (2, 2, 8)
    assert 60e6 < found["memory_bytes"] < 120e6
    assert {(row.stat_key, row.string_value) for row in rows} == {(key, "app") for key in METRICS}
    assert not undocumented("process", {*METRICS, *cgroup.METRICS})


def test_cpu_is_divided_by_the_time_that_passed_and_not_by_the_interval(running, workers):
    worker = workers.start()
    collector = running(Process(command_line=workers.mark, interval="1h"))
    began = time.monotonic()
    assert "cpu_percent" not in by_key(collector.sample())
    workers.burn(worker, 0.3)
    found = by_key(collector.sample())
    assert found["cpu_seconds"] == pytest.approx(0.3, abs=0.05)
    assert 100 * 0.25 / (time.monotonic() - began) <= found["cpu_percent"] <= 115


def test_a_worker_that_is_replaced_makes_no_dip_or_spike(running, workers):
    old = workers.start()
    workers.burn(old, 0.3)
    collector = running(Process(command_line=workers.mark))
    collector.sample()
    old.stdin.close()
    old.wait()
    new = workers.start()
    workers.burn(new, 0.1)
    found = by_key(collector.sample())
    assert found["cpu_seconds"] == pytest.approx(sum(psutil.Process(new.pid).cpu_times()[:2]), abs=0.02)


@pytest.mark.parametrize("text", ["{}", "\ufeff {}\r\n", "{}\n/var/lib/data\n5432\n"])
def test_a_pid_file_selects_a_process_and_on_request_its_children(running, workers, tmp_path, text):
    worker = psutil.Process(workers.start().pid)
    (tmp_path / "app.pid").write_text(text.format(worker.pid))

    def count(**settings):
        return by_key(running(Process(pid_file=str(tmp_path / "app.pid"), **settings)).sample())["count"]

    name = worker.name()
    assert [count(), count(children=True), count(program=f"{name[:3]}*", user=getpass.getuser())] == [1, 2, 1]
    assert [count(program="other"), count(user="nobody-at-all")] == [0, 0]


def test_a_stale_pid_file_does_not_select_the_process_that_got_its_number(running, workers, tmp_path):
    (tmp_path / "app.pid").write_text(str(workers.start().pid))
    os.utime(tmp_path / "app.pid", (time.time() - 3600,) * 2)
    assert values(running(Process(pid_file=str(tmp_path / "app.pid"))).sample()) == {("process.count", "app"): 0}


JOB = """
import os, sys, time
with open(sys.argv[1], "wb") as file:
    file.write(bytes(4_000_000))
while time.process_time() < 0.3:
    pass
print(flush=True)
sys.stdin.readline()
"""


@pytest.mark.parametrize("seen", [False, True], ids=["between two runs", "seen by one run"])
def test_a_child_that_exits_is_counted_once(running, workers, tmp_path, seen):
    script = 'echo; read go; "$1" -Sc "$2" "$3"; echo; read end'
    command = ["sh", "-c", script, workers.mark, sys.executable, JOB, tmp_path / "out"]
    shell = workers.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
    shell.stdout.readline()
    collector = running(Process(command_line=workers.mark, children=True))
    rows = collector.sample()
    workers.burn(shell, 0)
    rows += collector.sample() if seen else []
    workers.burn(shell, 0)
    found = values(rows + collector.sample())
    assert found["process.cpu_seconds"] == pytest.approx(0.3, abs=0.08)
    assert found["process.written_bytes"] == psutil.Process(shell.pid).io_counters().write_bytes


def test_a_dead_process_counts_as_none_and_leaves_no_other_row(running, workers, tmp_path):
    collector = running(Process(pid_file=str(tmp_path / "app.pid")))
    assert values(collector.sample()) == {("process.count", "app"): 0}
    worker = workers.start()
    (tmp_path / "app.pid").write_text(str(worker.pid))
    assert by_key(collector.sample())["count"] == 1
    worker.kill()
    wait_for(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_ZOMBIE)
    assert values(collector.sample()) == {("process.count", "app"): 0}
    (tmp_path / "app.pid").write_text("pid=12")
    with pytest.raises(SpystatsError, match="'pid=12', not a process id"):
        collector.sample()


def test_something_must_be_selected():
    with pytest.raises(ConfigError, match='give "program"'):
        Process()


def test_a_cgroups_files_become_levels_and_increases(running, tmp_path):
    collector = running(Process(cgroup_path=str(tmp_path)))
    with pytest.raises(SpystatsError, match="can't read a cgroup v2"):
        collector.sample()
    for reading in (1, 3):
        for name, text in CGROUP.items():
            (tmp_path / name).write_text(text.format(reading))
        rows = collector.sample()
    assert by_key(rows) == pytest.approx(
        {
            "cpu_seconds": 2,
            "cpu_periods": 20,
            "throttled_periods": 2,
            "throttled_seconds": 0.002,
            "cpu_limit": 1.5,
            "memory_bytes": 9000,
            "working_set_bytes": 7000,
            "swap_bytes": 0,
            "oom_kills": 2,
            "tasks": 4,
            "read_bytes": 220,
            "written_bytes": 2,
            "stalled_seconds": 2,
        }
    )
    assert ("cgroup.stalled_seconds", tags(resource="cpu")) in values(rows)


def test_the_cgroup_of_a_process_in_another_container_is_read_through_its_root(tmp_path):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/cgroup").write_text("0::/../cri-containerd-1f.scope\n")
    assert cgroup.folder_of(7, tmp_path) == tmp_path / "7/root/sys/fs/cgroup"


@pytest.mark.skipif(all(disk.fstype != "cgroup2" for disk in psutil.disk_partitions(all=True)), reason="no cgroup v2")
@pytest.mark.parametrize("of_a_process", [False, True])
def test_the_kernels_cgroup_counts_the_cpu_that_was_burnt(running, workers, of_a_process):
    worker = workers.start()
    collector = running(Process(cgroup=True, command_line=workers.mark if of_a_process else None))
    collector.sample()
    workers.burn(worker, 0.2)
    assert values(collector.sample())["cgroup.cpu_seconds"] >= 0.15
