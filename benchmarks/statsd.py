"""CPU per StatsD line in the server's process, storing included, beside collectd and Etsy statsd."""

import argparse
import random
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.loads import MIXED, make_load, send
from benchmarks.report import print_heading, print_row, ratios, spread
from benchmarks.targets import Target, score
from support.mysql_server import MysqlServer


class Case(NamedTuple):
    title: str
    load: dict
    lines_per_second: int
    target: Target
    protocol: str = "udp"


def _collectd(must=None):
    return Target("collectd", must, 0.5)


_ETSY = Target("Etsy statsd", 0.33, 0.15)
_MIXED = {"series": 2_000, "types": MIXED}
_WIDE = {"series": 100_000, "zipf": False}

CASES = {
    "single": Case("one line per datagram", {"series": 10_000, "packed": False}, 50_000, _collectd(0.8)),
    "counters": Case("packed counters", {"series": 10_000}, 400_000, _collectd(1.0)),
    "mixed": Case("packed, mixed with timers", _MIXED, 400_000, _collectd(1.3)),
    "tcp": Case("TCP, mixed", _MIXED, 400_000, _ETSY, "tcp"),
    "tagged": Case("tagged, mixed", {**_MIXED, "tagged": True}, 200_000, _ETSY),
    "wide": Case("100,000 counters", _WIDE, 200_000, _ETSY),
    "wide_mixed": Case("100,000 series, mixed", {**_WIDE, "types": MIXED}, 200_000, _ETSY),
    "gauges": Case("20,000 gauges", {"series": 20_000, "zipf": False, "types": "g"}, 100_000, _collectd()),
    "sets": Case("sets among counters", {"series": 400, "types": "scc"}, 100_000, _collectd()),
    "light": Case("a light load", {"series": 200, "packed": False, "types": MIXED}, 1_000, _collectd()),
}


def measure(server, case, load, flush, periods):
    """Nanoseconds of CPU per line for each flush period of steady traffic, after one as a warm-up."""
    costs = []
    for _ in range(periods + 1):
        before = server.cpu_seconds()
        send(load, server.port, rounds=flush, lines_per_second=case.lines_per_second, protocol=case.protocol)
        costs.append((server.cpu_seconds() - before) / (flush * load.lines) * 1e9)
    return costs[1:]


def check_totals(name, server, load, flush, periods):
    rounds = (periods + 1) * flush
    expected = (rounds * load.counted, rounds * load.timed)
    deadline = time.monotonic() + 3 * flush
    while (found := server.totals()) != expected:
        assert time.monotonic() < deadline, f"{name} was sent {expected} counter and timer lines, but flushed {found}"
        time.sleep(0.5)


def compare(case, mysql, flush, periods, seed):
    load = make_load(seed, lines=case.lines_per_second, **case.load)
    starters = {
        "spystats": lambda folder: peers.spystats(folder, mysql.new_store(), flush),
        "collectd": lambda folder: peers.collectd(folder, flush),
        "Etsy statsd": lambda folder: peers.etsy_statsd(folder, flush, case.protocol),
    }
    costs, servers = {name: [] for name in starters}, {}
    with ExitStack() as stack:
        for name in dict.fromkeys([case.target.beside, "Etsy statsd", "spystats"]):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            servers[name] = stack.enter_context(starters[name](folder))
            costs[name] = measure(servers[name], case, load, flush, periods)
        for name, server in servers.items():
            check_totals(name, server, load, flush, periods)
        print_row(
            f"{case.title}, {case.lines_per_second:,} a second",
            *(spread(cost) if cost else "" for cost in costs.values()),
            *(ratios(costs["spystats"], costs[name]) if costs[name] else "" for name in ("collectd", "Etsy statsd")),
            ", ".join(f"{servers[name].peak_memory_bytes() / 1e6:.0f}" for name in ("spystats", "Etsy statsd")),
        )
        score(f"StatsD CPU per line: {case.title}", case.target, costs["spystats"], costs[case.target.beside])
        if case.load["series"] == _WIDE["series"]:
            ours, theirs = (servers[name].peak_memory_bytes() / 1e6 for name in ("spystats", "Etsy statsd"))
            score(f"Peak memory: {case.title}", Target(f"Etsy statsd: {theirs:.0f} MB", 200, 100, "{:.0f} MB"), [ours])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--periods", type=int, default=3)
    parser.add_argument("--flush", type=int, default=10, help="seconds in a period, for every server")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args(argv)
    columns = ("Load", "spystats", "collectd", "Etsy statsd", "× collectd", "× Etsy", "Peak MB: spystats, Etsy")
    print_heading(f"StatsD: CPU nanoseconds per line (seed {arguments.seed})", *columns)
    with MysqlServer() as mysql:
        for name in arguments.cases or CASES:
            compare(CASES[name], mysql, arguments.flush, arguments.periods, arguments.seed)


if __name__ == "__main__":
    main()
