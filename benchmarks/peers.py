"""The StatsD servers that are measured, behind one interface."""

import json
import subprocess
import time
from contextlib import contextmanager

import psutil

from support.agents import Agent, memory_peak
from support.ports import free_port
from support.programs import TOOLS, installing, program
from support.waiting import wait_for

# Stands in for Graphite: it keeps running totals, which is less work than sending every series.
_ETSY_BACKEND = """
const fs = require("fs");
exports.init = (started, config, events) => {
  let counted = 0, timed = 0;
  events.on("flush", (time, metrics) => {
    for (const key in metrics.counters) if (!key.startsWith("statsd.")) counted += metrics.counters[key];
    for (const key in metrics.timer_counters) timed += metrics.timer_counters[key];
    fs.writeFileSync(config.totals + ".new", JSON.stringify([counted, timed]));
    fs.renameSync(config.totals + ".new", config.totals);
  });
  fs.writeFileSync(config.totals, "[0, 0]");
  return true;
};
"""

_COLLECTD_CONFIG = """
Hostname "bench"
FQDNLookup false
BaseDir "{folder}"
PIDFile "{folder}/pid"
Interval {flush}
LoadPlugin statsd
LoadPlugin write_log
LoadPlugin logfile
<Plugin logfile>
  File "{folder}/log"
  Timestamp false
</Plugin>
<Plugin statsd>
  Host "127.0.0.1"
  Port "{port}"
  TimerCount true
  TimerSum true
  TimerLower true
  TimerUpper true
  TimerPercentile 50.0
  TimerPercentile 95.0
  TimerPercentile 99.0
</Plugin>
"""


class Server:
    """`totals()` gives the sum of all counters and the number of timer values that have been flushed."""

    def __init__(self, pid, port, totals):
        self.process, self.port, self.totals = psutil.Process(pid), port, totals

    def cpu_seconds(self):
        """Of all threads, from the scheduler's own nanosecond count."""
        return time.clock_gettime((~self.process.pid << 3) | 2)

    def memory_bytes(self):
        return self.process.memory_info().rss

    def peak_memory_bytes(self):
        return memory_peak(self.process.pid)


@contextmanager
def spystats(folder, store, flush_seconds=10, **settings):
    agent = Agent(folder, store.sink, **{"statsd": True, "window": f"{flush_seconds}s", **settings}).start()

    def totals():
        sums = "SELECT COALESCE(SUM(numeric_value), 0) FROM spy_stats WHERE stat_key LIKE"
        return store.fetch(f"{sums} '%.hits%'")[0][0], store.fetch(f"{sums} '%:count'")[0][0]

    server = Server(agent.process.pid, agent.statsd_port, totals)
    server.agent = agent
    try:
        yield server
    finally:
        agent.kill()


@contextmanager
def etsy_statsd(folder, flush_seconds=10, protocol="udp"):
    """Etsy's statsd, from npm."""
    script = TOOLS / "node_modules/statsd/stats.js"
    npm = program("npm", "npm")
    with installing():
        if not script.exists():
            install = [npm, "install", "--silent", "--no-save", "--omit=optional", "--prefix", TOOLS, "statsd@0.9.0"]
            subprocess.run(install, check=True)
    port, totals = free_port(), folder / "totals.json"
    (folder / "backend.js").write_text(_ETSY_BACKEND)
    config = {
        "servers": [{"server": f"./servers/{protocol}", "address": "127.0.0.1", "port": port}],
        "mgmt_address": "127.0.0.1",
        "mgmt_port": free_port(),
        "backends": [str(folder / "backend.js")],
        "flushInterval": flush_seconds * 1000,
        "percentThreshold": [50, 95, 99],
        "totals": str(totals),
    }
    (folder / "config.js").write_text(json.dumps(config))
    with _running([program("node", "nodejs"), script, folder / "config.js"], port) as process:
        wait_for(totals.exists)
        yield Server(process.pid, port, lambda: tuple(json.loads(totals.read_text())))


@contextmanager
def collectd(folder, flush_seconds=10):
    """collectd's statsd plugin, flushing through its cheapest writer."""
    port = free_port()
    (folder / "collectd.conf").write_text(_COLLECTD_CONFIG.format(folder=folder, port=port, flush=flush_seconds))
    with _running(
        [program("collectd", "collectd-core", "libyajl2"), "-f", "-C", folder / "collectd.conf"], port
    ) as process:
        yield Server(process.pid, port, lambda: _collectd_totals(folder / "log"))


def _collectd_totals(log):
    counters, timed = {}, 0
    for name, value, *_ in (line.split() for line in log.read_text().splitlines() if line.count(" ") == 2):
        if ".derive-" in name:
            counters[name] = float(value)  # cumulative
        elif ".gauge-" in name and name.endswith("-count"):
            timed += float(value)
    return sum(counters.values()), timed


@contextmanager
def _running(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            sockets = psutil.Process(process.pid).net_connections
            wait_for(lambda: any(found.laddr.port == port for found in sockets()), what=f"{command[0]} to listen")
            yield process
        finally:
            process.kill()
