"""Whether many samplers keep their schedule: `python -m benchmarks.samplers`.

Each sampler stores the time at which it ran, so the database tells how late each run was and whether any was missed.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil

from benchmarks.report import print_heading, print_row
from support.agents import Agent
from support.plugins import collector, write_plugin
from support.stores import SqliteStore

PLUGINS = """
class Async(Sampler):
    async def sample(self, out):
        out.gauge("ran_at", time.time(), label=self.name)

class Plain(Sampler):
    def sample(self, out):
        out.gauge("ran_at", time.time(), label=self.name)

class AsyncWaiting(Sampler):
    async def sample(self, out):
        out.gauge("ran_at", time.time(), label=self.name)
        await asyncio.sleep(0.5)

class PlainWaiting(Sampler):
    def sample(self, out):
        out.gauge("ran_at", time.time(), label=self.name)
        time.sleep(0.5)
"""
FORMS = {
    "async": "`async def`",
    "plain": "plain `def`",
    "async_waiting": "`async def` that waits 0.5 s",
    "plain_waiting": "plain `def` that waits 0.5 s",
}


def measure(folder, form, samplers, seconds):
    store = SqliteStore(folder / "stats.db")
    tables = [collector(form, name=f"s{number}", interval="1s") for number in range(samplers)]
    agent = Agent(folder, store.sink, *tables, plugin_dirs=["plugins"], window="10s")
    write_plugin(folder, "clocks", PLUGINS)
    began = time.monotonic()
    try:
        agent.start()
        start_time, process = time.monotonic() - began, psutil.Process(agent.process.pid)
        first = int(time.time()) + 2
        time.sleep(first - 0.1 - time.time())
        cpu_before = sum(process.cpu_times()[:2])
        time.sleep(seconds)
        cpu, memory = sum(process.cpu_times()[:2]) - cpu_before, agent.memory_peak()
        assert not any(found["failures"] for found in agent.status()["collectors"]), agent.log
        assert agent.stop() == 0, agent.log
    finally:
        agent.kill()
    ticks, lateness = defaultdict(set), []
    for row in store.rows("ran_at"):
        if first <= (ran_at := row["numeric_value"]) < first + seconds:
            ticks[row["string_value"]].add(int(ran_at))
            lateness.append(ran_at % 1 * 1000)
    kept = sum(map(len, ticks.values()))
    assert kept == len(lateness), "a sampler ran twice in one tick"
    percentiles = statistics.quantiles(lateness, n=100)
    print_row(
        FORMS[form],
        f"{kept:,} of {samplers * seconds:,}",
        f"{percentiles[49]:.0f} / {percentiles[98]:.0f} / {max(lateness):.0f}",
        f"{cpu / seconds:.1%}",
        f"{cpu / kept * 1e6:.0f}",
        f"{memory / 2**20:.0f}",
        f"{start_time:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("forms", nargs="*", default=list(FORMS))
    parser.add_argument("--samplers", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=20)
    arguments = parser.parse_args()
    columns = ["Runs on their tick", "Late, ms: median / p99 / worst", "CPU, of a core", "CPU µs a run", "Peak MiB"]
    print_heading(f"{arguments.samplers} samplers at 1 s, into SQLite", "Sampler", *columns, "Start, s")
    for form in arguments.forms:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), form, arguments.samplers, arguments.seconds)


if __name__ == "__main__":
    main()
