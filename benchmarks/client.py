"""What recording and reading cost an application, beside the statsd and prometheus_client libraries."""

import argparse
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import prometheus_client
import statsd

from benchmarks import peers
from benchmarks.report import print_heading, print_row, ratios, spread
from benchmarks.targets import Target, score
from spystats.client import Client, Count, Thing, Value
from support.mysql_server import MysqlServer
from support.stores import SqliteStore
from support.waiting import wait_for

SERIES = 1_000
NAMES = [f"name{number}" for number in range(SERIES)]
KEYS = [f"app.{name}.hits" for name in NAMES]

# Ours, statsd's and prometheus_client's way to do the same, each in a loop over `key, name, ours, theirs`.
CALLS = {
    "count, by key": ("stats.count(key)", "udp.incr(key)", "one.labels(name).inc()"),
    "count, a label": ("stats.count('l.hits', label=name)", "udp.incr(key)", "one.labels(name).inc()"),
    "count, two tags": (
        "stats.count('t.hits', tags={'route': name, 'status': '200'})",
        "udp.incr(key)",
        "two.labels(name, '200').inc()",
    ),
    "count, pre-bound": ("ours.count()", "udp.incr(key)", "theirs.inc()"),
    "observe, a label": (
        "stats.observe('wait', 2.5, label=name)",
        "udp.timing(key, 2.5)",
        "waits.labels(name).observe(2.5)",
    ),
    "a thing's count": ("Shop(name).hits.incr()", "udp.incr(key)", "one.labels(name).inc()"),
}


def cpu_per_call(statement, scope, rounds):
    """Nanoseconds of the whole process, so background threads count too."""
    exec(f"def loop():\n for key, name, ours, theirs in items * {rounds}: {statement}", scope)
    before = time.process_time()
    scope["loop"]()
    scope["stats"].flush()
    return (time.process_time() - before) / (rounds * SERIES) * 1e9


def single_calls(url, runs, rounds=200):
    print_heading(
        "CPU nanoseconds per call", "Call", "spystats", "statsd", "prometheus_client", "× statsd", "× prometheus"
    )
    # Nothing reads the datagrams, so that no server competes for the CPU.
    with Client(url) as stats, socket.socket(type=socket.SOCK_DGRAM) as unread:
        unread.bind(("127.0.0.1", 0))

        class Shop(Thing, client=stats):
            hits = Count()

        one = prometheus_client.Counter("one", "", ["name"], registry=None)
        scope = {
            "stats": stats,
            "Shop": Shop,
            "udp": statsd.StatsClient(*unread.getsockname()),
            "one": one,
            "two": prometheus_client.Counter("two", "", ["route", "status"], registry=None),
            "waits": prometheus_client.Histogram("waits", "", ["name"], registry=None),
            "items": [
                (key, name, stats.bind("b.hits", name), one.labels(name)) for key, name in zip(KEYS, NAMES, strict=True)
            ],
        }
        for title, statements in CALLS.items():
            for statement in statements:
                cpu_per_call(statement, scope, 1)
            taken = [[cpu_per_call(statement, scope, rounds) for statement in statements] for _ in range(runs)]
            ours, udp, prometheus = zip(*taken, strict=True)
            print_row(title, *map(spread, (ours, udp, prometheus)), ratios(ours, udp), ratios(ours, prometheus))
            score(f"Client CPU per call: {title}", Target("prometheus_client", goal=0.5), ours, prometheus)
        each = (runs * rounds + 1) * SERIES
        assert stats.query("*.hits") == [{"value": 5 * each}]
        assert stats.query("wait", agg="count") == [{"value": each}]


def with_etsy(folder, rounds):
    """CPU seconds of the application and of the server."""
    with peers.etsy_statsd(folder, 1) as server:
        udp = statsd.StatsClient("127.0.0.1", server.port)
        spent, before = 0, server.cpu_seconds()
        for _ in range(rounds):
            for first in range(0, SERIES, 200):
                start = time.process_time()
                for key in KEYS[first : first + 200]:
                    udp.incr(key)
                spent += time.process_time() - start
                # Unpaced, the server's socket would overflow and it would do less than the whole job.
                while _unread_bytes(server.port):
                    time.sleep(0.0005)
        wait_for(lambda: server.totals()[0] == rounds * SERIES, what=server.totals)
        return spent, server.cpu_seconds() - before


def _unread_bytes(port):
    lines = Path("/proc/net/udp").read_text().splitlines()[1:]
    return sum(
        int(fields[4].partition(":")[2], 16) for fields in map(str.split, lines) if int(fields[1][-4:], 16) == port
    )


def with_spystats(folder, store, mode, rounds):
    """The same, until the rows are in the database."""
    with ExitStack() as stack:
        server = None if mode == "direct" else stack.enter_context(peers.spystats(folder, store, 1, statsd=None))
        stats = stack.enter_context(
            Client(server.agent.url if server else store.url, queue=folder / "queue" if mode == "queued" else None)
        )
        stats.count("warm-up")
        stats.flush()
        wait_for(store.sums)
        before, start = server.cpu_seconds() if server else 0, time.process_time()
        for _ in range(rounds):
            for key in KEYS:
                stats.count(key)
        stats.close()
        spent = time.process_time() - start
        wait_for(lambda: store.sums() == {"warm-up": 1, **dict.fromkeys(KEYS, rounds)})
        return spent, server.cpu_seconds() - before if server else 0


def whole_way(new_folder, mysql, runs, rounds):
    title = f"CPU seconds for {rounds * SERIES:,} increments over {SERIES:,} series"
    print_heading(title, "Way", "Application", "Server", "Both", "× statsd and Etsy statsd")
    ways = {
        "statsd, Etsy statsd": lambda folder: with_etsy(folder, rounds),
        "agent, MariaDB": lambda folder: with_spystats(folder, mysql.new_store(), "agent", rounds),
        "queued, agent, MariaDB": lambda folder: with_spystats(folder, mysql.new_store(), "queued", rounds),
        "direct, MariaDB": lambda folder: with_spystats(folder, mysql.new_store(), "direct", rounds),
        "direct, SQLite": lambda folder: with_spystats(folder, SqliteStore(folder / "stats.db"), "direct", rounds),
    }
    taken = [[way(new_folder()) for way in ways.values()] for _ in range(runs)]
    theirs = [sum(run[0]) for run in taken]
    for name, pairs in zip(ways, zip(*taken, strict=True), strict=True):
        both = list(map(sum, pairs))
        shares = [ours / peer for ours, peer in zip(both, theirs, strict=True)]
        print_row(name, *(spread(some, "{:.3f}") for some in (*zip(*pairs, strict=True), both, shares)))
        if "Etsy" not in name:
            score(f"Client CPU to the database: {name}", Target("statsd and Etsy statsd", goal=0.5), shares)


def round_trips(urls, new_folder):
    print_heading(
        "Milliseconds of waiting, median of 50",
        "Mode",
        "Count, flush",
        "Count, query",
        "Value: incr, get",
        "Series: incr, total",
    )
    for mode, url in urls.items():
        with Client(url, queue=new_folder() if mode == "queued" else None) as stats:

            class Shop(Thing, client=stats):
                stock = Value()
                sales = Count()

            shop, key = Shop(), f"trip.{mode}"
            trips = [
                (lambda stats=stats, key=key: (stats.count(key), stats.flush())[1], None),
                (lambda stats=stats, key=key: (stats.count(key), stats.query(key))[1], [{"value": 100}]),
                (lambda shop=shop: (shop.stock.incr(), shop.stock.get())[1], 50),
                (lambda shop=shop: (shop.sales.incr(), shop.sales.total())[1], 50),
            ]
            print_row(mode, *(f"{_median_ms(trip, expected):.1f}" for trip, expected in trips))


def _median_ms(trip, expected):
    taken = []
    for _ in range(50):
        start = time.perf_counter()
        answer = trip()
        taken.append((time.perf_counter() - start) * 1000)
    assert answer == expected
    return statistics.median(taken)


def imports(runs):
    print_heading("Milliseconds to import", "Module", "Time")
    for module in ("spystats.client", "statsd", "prometheus_client"):
        source = (
            f"import sys, time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start);"
            "assert not {'aiohttp', 'numpy'} & set(sys.modules)"
        )
        print_row(
            module, spread([float(subprocess.check_output([sys.executable, "-c", source])) * 1000 for _ in range(runs)])
        )


def main(argv=None):
    parts = ("calls", "whole", "trips", "imports")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--increments", type=int, default=1_000_000)
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()}")
    chosen = arguments.parts or parts
    with tempfile.TemporaryDirectory() as root, MysqlServer() as mysql:

        def new_folder():
            return Path(tempfile.mkdtemp(dir=root))

        with peers.spystats(new_folder(), mysql.new_store(), 60, statsd=None) as server:
            url = server.agent.url
            if "calls" in chosen:
                single_calls(url, arguments.runs)
            if "trips" in chosen:
                direct = {"direct, MariaDB": mysql.new_store().url, "direct, SQLite": f"sqlite:///{root}/stats.db"}
                round_trips({"agent": url, "queued": url, **direct}, new_folder)
        if "whole" in chosen:
            whole_way(new_folder, mysql, arguments.runs, arguments.increments // SERIES)
    if "imports" in chosen:
        imports(3 * arguments.runs)


if __name__ == "__main__":
    main()
