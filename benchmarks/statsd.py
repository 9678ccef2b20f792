"""CPU per StatsD line in the server's process, storing included, beside collectd and Etsy statsd."""

import argparse
import random
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.loads import make_load, send
from benchmarks.report import print_heading, print_row, ratios, spread
from support.mysql_server import MysqlServer


class Case(NamedTuple):
    title: str
    load: dict
    lines_per_second: int
    peers: tuple = ("collectd", "etsy")
    protocol: str = "udp"


CASES = {
    "single": Case("one line per datagram", {"series": 10_000, "packed": False}, 50_000),
    "counters": Case("packed counters", {"series": 10_000, "packed": True}, 400_000),
    "mixed": Case("packed, mixed with timers", {"series": 2_000, "packed": True, "mixed": True}, 400_000),
    "tcp": Case("TCP, mixed", {"series": 2_000, "packed": True, "mixed": True}, 400_000, ("etsy",), "tcp"),
    "tagged": Case(
        "tagged, mixed", {"series": 2_000, "packed": True, "mixed": True, "tagged": True}, 200_000, ("etsy",)
    ),
    "wide": Case("100,000 series", {"series": 100_000, "packed": True, "zipf": False}, 200_000, ("etsy",)),
}


def measure(server, case, load, seconds):
    """Nanoseconds of CPU per line over one flush period, after a second of the same load as a warm-up."""
    rounds = seconds * case.lines_per_second // load.lines

    def run(times):
        send(load, server.port, rounds=times, lines_per_second=case.lines_per_second, protocol=case.protocol)

    run(1)
    before = server.cpu_seconds()
    run(rounds)
    expected = ((rounds + 1) * load.counted, (rounds + 1) * load.timed)
    deadline = time.monotonic() + 2 * seconds + 30
    while (found := server.totals()) != expected:
        assert time.monotonic() < deadline, f"sent {expected} counter and timer lines, but {found} were flushed"
        time.sleep(0.5)
    return (server.cpu_seconds() - before) / (rounds * load.lines) * 1e9


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=10, help="of traffic, and between flushes")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args(argv)
    seconds = arguments.seconds
    columns = ("Load", "spystats", "collectd", "Etsy statsd", "× collectd", "× Etsy", "Peak MB: spystats, Etsy")
    print_heading(f"StatsD: CPU nanoseconds per line (seed {arguments.seed})", *columns)
    with MysqlServer() as mysql:
        for case in map(CASES.get, arguments.cases or CASES):
            starters = {
                "spystats": lambda folder: peers.spystats(folder, mysql.new_store(), seconds),
                "collectd": lambda folder: peers.collectd(folder, seconds),
                "etsy": lambda folder, protocol=case.protocol: peers.etsy_statsd(folder, seconds, protocol),
            }
            costs, memory = {name: [] for name in starters}, {}
            for run in range(arguments.runs):
                load = make_load(arguments.seed + run, lines=case.lines_per_second, **case.load)
                for name in ("spystats", *case.peers):
                    with tempfile.TemporaryDirectory() as folder, starters[name](Path(folder)) as server:
                        costs[name].append(measure(server, case, load, seconds))
                        memory[name] = server.peak_memory_bytes() / 1e6
            print_row(
                case.title,
                *(spread(cost) if cost else "" for cost in costs.values()),
                *(ratios(costs["spystats"], costs[name]) if costs[name] else "" for name in ("collectd", "etsy")),
                f"{memory['spystats']:.0f}, {memory['etsy']:.0f}",
            )


if __name__ == "__main__":
    main()
