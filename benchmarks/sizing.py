"""What docs/sizing.md rests on: bytes per row, and rows per second."""

import argparse
import asyncio
import os
import random
import tempfile
import time
import uuid
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil

from benchmarks.report import print_heading, print_row
from spystats.db import open_database, tables
from spystats.db.schema import ensure_schema
from spystats.sdk.testing import Bench
from spystats.sinks.sql import SqlWriter
from support.agents import Agent, spystats
from support.galera import Galera
from support.mysql_server import MysqlServer
from support.ports import free_port
from support.stores import SqliteStore
from support.waiting import wait_for

DAY = 86_400
RECEIPTS = 100_000
AGENTS = 50
CONNECTIONS = 8

chance = random.Random(1)
PLAYERS = [str(uuid.UUID(int=chance.getrandbits(128))) for _ in range(20_000)]


def counters(series=200):
    return [{"key": f"shop.checkout.step{n % 10}", "label": f"variant-{n // 10}"} for n in range(series)]


def tagged_counters():
    return [{"key": "http.server.requests", "tags": {"route": f"/api/v1/r{n}", "status": "200"}} for n in range(200)]


def player_counters(series=200):
    return [
        {"key": f"player.blockbreak{n % 10}", "world": "world", "uuid": player, "label": "STONE"}
        | {"chunk_x": chance.randrange(-300, 300), "chunk_z": chance.randrange(-300, 300)}
        for n, player in enumerate(chance.sample(PLAYERS, series))
    ]


def timers(series, values):
    return [
        {**event, "kind": "observe", "value": chance.lognormvariate(3, 1)}
        for event in counters(series)
        for _ in range(values)
    ]


SHAPES = {
    "Counter with a label": (200, counters),
    "Counter with two tags": (200, tagged_counters),
    "Counter with player, world and chunk": (200, player_counters),
    "Timer, 5 values a window": (30, partial(timers, 30, 5)),
    "Timer, 100 values a window": (15, partial(timers, 15, 100)),
}
"""How many series each window has, and a window's events."""


def table_bytes(store):
    """With indexes and the free space inside their pages."""
    if isinstance(store, SqliteStore):
        return dict(store.fetch("SELECT tbl_name, SUM(pgsize) FROM dbstat JOIN sqlite_schema USING (name) GROUP BY 1"))
    ours = "FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type = 'BASE TABLE'"
    for (table,) in store.fetch(f"SELECT table_name {ours}"):
        store.fetch(f"ANALYZE TABLE {table}")
    return dict(store.fetch(f"SELECT table_name, data_length + index_length {ours}"))


def measure_a_day(folder, server, series, window_events):
    """A day of one-minute windows goes through an agent: into the spool while MariaDB is away, and then on."""
    stores = mariadb, sqlite = server.new_store(), SqliteStore(folder / "stats.db")
    settings = {"server": "lobby-1", "window": "60s"}
    away = mariadb.sink.replace(f":{server.port}/", f":{free_port()}/")
    no_rollups = "[rollups]\nenabled = false"
    agent = Agent(folder, away, sqlite.sink, no_rollups, **settings)
    start = (int(time.time()) // DAY - 3) * DAY
    try:
        agent.start()
        for first in range(start, start + DAY, 600):
            events = [{**event, "time": at} for at in range(first, first + 600, 60) for event in window_events()]
            assert agent.post(events).json["accepted"] == len(events)
        assert agent.stop() == 0
        spool = sum(table_bytes(SqliteStore(agent.state_dir / "spool.db")).values())
        agent.configure(mariadb.sink, sqlite.sink, no_rollups, **settings)
        agent.start()
        wait_for(lambda: not any(sink["backlog_rows"] for sink in agent.status()["sinks"]), 600)
    finally:
        agent.kill()
    windows = series * DAY // 60
    rows = mariadb.row_count()
    assert rows == sqlite.row_count()
    assert rows in (windows, 7 * windows), f"{rows} rows from {windows} windows"
    cells = [rows // windows]
    for store in stores:
        rolled = spystats("rollup", "--db", store.url)
        assert rolled.returncode == 0, rolled.stderr
        sizes = table_bytes(store)
        sketches = sizes["spy_sketches"] if rows > windows else 0
        rollups = sum(size for table, size in sizes.items() if table.startswith(("spy_hourly", "spy_daily")))
        cells += [round(sizes["spy_stats"] / rows), round(sketches / windows), round(rollups / windows)]
    return [*cells, round(spool / windows)]


async def fill_receipts(url):
    async with open_database(url, create=True) as database:
        await ensure_schema(database)
        for _ in range(RECEIPTS // 1000):
            rows = [(os.urandom(16).hex(), datetime.now(UTC)) for _ in range(1000)]
            async with database.transaction() as session:
                await session.insert(tables.RECEIPTS.name, list(tables.RECEIPTS.columns), rows)


def report_bytes():
    parts = [f"{name}: {part}" for name in ("MariaDB", "SQLite") for part in ("a row", "sketch", "rollups")]
    print_heading("Bytes for one series in one window", "Series", "Rows", *parts, "Spool")
    with tempfile.TemporaryDirectory() as folder, MysqlServer() as server:
        for name, (series, window_events) in SHAPES.items():
            print_row(name, *measure_a_day(Path(folder, name), server, series, window_events))
        print_heading("Bytes for a batch's receipt", "Database", "Bytes")
        for store in (server.new_store(), SqliteStore(Path(folder, "receipts.db"))):
            asyncio.run(fill_receipts(store.url))
            print_row(store.dialect, round(table_bytes(store)["spy_receipts"] / RECEIPTS))


def fleet_batches(shape, rows_each, count):
    """What a fleet sends: one batch from each agent for each window."""
    sealed = []
    benches = [Bench(server=f"node-{number}", window=60) for number in range(AGENTS)]
    start = int(time.time()) - DAY
    for number in range(count):
        bench = benches[number % AGENTS]
        for event in shape(rows_each):
            bench.out.count(**event, time=start + number // AGENTS * 60)
        sealed += bench.batches()
    return sealed


async def write_all(url, batches):
    async with open_database(f"{url}?pool_size={CONNECTIONS}&connection_timeout=120") as database:
        await ensure_schema(database)
        writer, waiting = SqlWriter(database), iter(batches)

        async def write():
            for batch in waiting:
                await writer.write(batch)

        await asyncio.gather(*(write() for _ in range(CONNECTIONS)))


def measure_rate(servers, shape, rows_each, count):
    """The first half of the batches only grows the table."""
    store, batches = servers[0].new_store(), fleet_batches(shape, rows_each, 2 * count)

    def cpu_seconds():
        for follower in servers[1:]:
            follower.catch_up()
        return [sum(psutil.Process(server.process.pid).cpu_times()[:2]) for server in servers]

    asyncio.run(write_all(store.url, batches[:count]))
    cpu_before, started = cpu_seconds(), time.monotonic()
    asyncio.run(write_all(store.url, batches[count:]))
    cpu_after, elapsed = cpu_seconds(), time.monotonic() - started
    rows = rows_each * count
    assert store.row_count() == 2 * rows
    cpu = ", ".join(f"{(after - before) / rows * 1e6:.0f}" for before, after in zip(cpu_before, cpu_after, strict=True))
    return f"{rows / elapsed:,.0f}", f"{count / elapsed:,.0f}", cpu


def report_rates():
    print_heading("Writing", "Server", "Rows", "Batch", "Rows/s", "Batches/s", "Server CPU, µs a row, by node")
    with MysqlServer() as server:
        for shape, rows_each, count in [(counters, 50, 2000), (counters, 1000, 250), (player_counters, 1000, 400)]:
            print_row("MariaDB", shape.__name__, rows_each, *measure_rate([server], shape, rows_each, count))
    with Galera() as cluster:
        print_row("Galera, 3 nodes", "counters", 1000, *measure_rate(cluster.nodes, counters, 1000, 100))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["bytes", "rates"])
    only = parser.parse_args().only
    if only != "rates":
        report_bytes()
    if only != "bytes":
        report_rates()


if __name__ == "__main__":
    main()
