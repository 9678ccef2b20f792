"""Memory and time through an outage and a flood of series, at a tenth of the size and in full, and over a soak."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import peers
from benchmarks.loads import MIXED, make_load, send
from benchmarks.report import print_heading, print_row
from benchmarks.targets import Target, score
from support.mysql_server import MysqlServer
from support.waiting import wait_for

_LINES_AT_ONCE = 50_000


def stream(agent, lines):
    """Send numbered lines over TCP, where the agent sets the pace."""
    with agent.connect_tcp() as connection:
        for chunk in lines:
            connection.sendall(chunk)


def settled(agent, events):
    status = agent.status()["events"]
    assert not status["dropped"], status
    return status["stored"] == events


def outage(server, store, rows):
    """Fifty thousand series for each of many past minutes, while the database is down."""
    store.server.kill()
    first_minute = int(time.time()) // 60 - rows // _LINES_AT_ONCE - 1
    for minute in range(rows // _LINES_AT_ONCE):
        events = (
            b'{"key":"game.hits","label":"%d","time":%d}' % (series, (first_minute + minute) * 60)
            for series in range(_LINES_AT_ONCE)
        )
        assert server.agent.post(b"\n".join(events)).json["accepted"] == _LINES_AT_ONCE
    wait_for(lambda: server.agent.sink("mysql")["backlog_rows"] == rows, 60)
    store.server.start()


def flood(server, _, rows):
    chunks = (
        b"".join(
            b"api.hits:1|c|#request:%032x\n" % (number * 2654435761) for number in range(first, first + _LINES_AT_ONCE)
        )
        for first in range(0, rows, _LINES_AT_ONCE)
    )
    stream(server.agent, chunks)


def run(title, scenario, mysql, rows):
    store = mysql.new_store()
    with tempfile.TemporaryDirectory() as folder, peers.spystats(Path(folder), store) as server:
        started, before = time.monotonic(), server.cpu_seconds()
        scenario(server, store, rows)
        while not settled(server.agent, rows):
            time.sleep(0.5)
        seconds, cpu = time.monotonic() - started, server.cpu_seconds() - before
        assert store.fetch("SELECT COUNT(*), SUM(numeric_value) FROM spy_stats") == [(rows, rows)]
        print_row(
            f"{title}, {rows:,}", f"{server.peak_memory_bytes() / 1e6:.0f}", f"{seconds:.0f}", f"{cpu / rows * 1e6:.1f}"
        )
    store.fetch(f"DROP DATABASE {store.name}")


def soak(mysql, windows):
    """One-second windows, so each minute here closes as many as an hour does by default."""
    load = make_load(1, series=2000, lines=20_000, packed=True, types=MIXED, tagged=True)
    readings = []
    with tempfile.TemporaryDirectory() as folder, peers.spystats(Path(folder), mysql.new_store(), 1) as server:
        for window in range(windows):
            send(load, server.port, rounds=1, lines_per_second=load.lines)
            server.agent.post({"key": "visits", "label": window}, {"Idempotency-Key": str(window)})
            server.agent.get("/v1/query?key=visits&fresh=true")
            with server.agent.connect_tcp() as connection:
                connection.sendall(b"connections:1|c\n")
            readings.append((server.memory_bytes() / 1e6, server.process.num_fds()))
        wait_for(lambda: server.totals() == (windows * load.counted, windows * load.timed))
    print_heading(f"Soak: {windows} windows", "Quarter", "Median memory, MB", "Most descriptors")
    medians, most = [], []
    for quarter in range(4):
        memory, descriptors = zip(*readings[quarter * windows // 4 : (quarter + 1) * windows // 4], strict=True)
        print_row(quarter + 1, f"{statistics.median(memory):.1f}", max(descriptors))
        medians.append(statistics.median(memory))
        most.append(max(descriptors))
    # The first quarter still fills caches.
    score(f"Soak of {windows} windows: memory", Target("its second quarter", 1.05), medians[3:], medians[1:2])
    score(f"Soak of {windows} windows: descriptors", Target("its second quarter", 1.1), most[3:], most[1:2])


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="outage, flood, soak")
    parts = parser.parse_args(argv).parts or ["outage", "flood", "soak"]
    with MysqlServer() as mysql:
        print_heading("Bounds", "Scenario, rows", "Peak MB", "Seconds until all is stored", "Agent's CPU µs per row")
        for title, scenario, rows in (("outage", outage, 5_000_000), ("flood", flood, 1_000_000)):
            for size in (rows // 10, rows) if title in parts else ():
                run(title, scenario, mysql, size)
        if "soak" in parts:
            soak(mysql, 180)


if __name__ == "__main__":
    main()
