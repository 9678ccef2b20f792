"""Rows per second from a spooled backlog into a database, receipts on, beside the drivers' own bulk inserts."""

import argparse
import asyncio
import random
import sqlite3
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

import aiomysql

from benchmarks.report import print_heading, print_row, ratios, spread
from benchmarks.targets import Target, score
from spystats.db import open_database
from spystats.db.schema import ensure_schema
from spystats.delivery.journal import Submission
from spystats.delivery.ledger import Ledger, Limits
from spystats.delivery.pipeline import open_pipeline
from spystats.sdk import Recorder
from spystats.sinks.mysql import Mysql
from spystats.sinks.sqlite import Sqlite
from support.mysql_server import PASSWORD, MysqlServer
from support.stores import COLUMNS, SqliteStore

_INSERT = f"INSERT INTO spy_stats ({', '.join(COLUMNS)}) VALUES ({', '.join(['%s'] * len(COLUMNS))})"
_SERIES = 20_000
_TARGETS = {
    "MariaDB": Target("aiomysql's `executemany`", 1.5, 2.5, at_least=True),
    "SQLite": Target("sqlite3's `executemany`", goal=2, at_least=True),
}


def game_windows(seed, rows):
    """A game server's minutes: each has the same players' series, in the order they were first seen."""
    rng = random.Random(seed)
    players = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(300)]

    def one_series():
        key = f"block.{rng.choice(['break', 'place', 'use'])}.{rng.randrange(8)}"
        place = rng.choice(["world", "nether", "end"]), rng.randrange(-200, 200), rng.randrange(-200, 200)
        return key, *place, rng.choice(players), f"material_{rng.randrange(60)}"

    series = dict.fromkeys(one_series() for _ in range(_SERIES))
    start = int(time.time()) // 60 * 60 - 60 * rows // _SERIES
    for minute in range(rows // _SERIES):
        yield start + 60 * minute, [(*one, rng.randrange(1, 50)) for one in series]


def spool(folder, sink, windows):
    ledger = Ledger(folder, Limits())
    ledger.call(lambda: ledger.configure(Limits(), [sink]))
    out = Recorder(window=60)
    for at, events in windows:
        for key, world, x, z, player, label, value in events:
            out.count(key, value, server="lobby", world=world, chunk_x=x, chunk_z=z, uuid=player, label=label, time=at)
        ledger.commit([Submission([out.drain()])])
        ledger.close_windows(time.time() + 3600)
    ledger.close()


async def deliver(folder, sink):
    started = time.perf_counter()
    async with open_pipeline(folder, Limits(), [sink]) as pipeline:
        assert await pipeline.finish(600)
    return time.perf_counter() - started


def plain_rows(windows):
    return [
        (time.strftime("%F %T", time.gmtime(at)), key, "lobby", world, x, z, player, float(value), label)
        for at, events in windows
        for key, world, x, z, player, label, value in events
    ]


async def executemany_mysql(store, rows):
    login = {"host": "127.0.0.1", "port": store.server.port, "user": "spy", "password": PASSWORD, "db": store.name}
    started = time.perf_counter()
    async with aiomysql.connect(**login, charset="utf8mb4") as connection, connection.cursor() as cursor:
        for first in range(0, len(rows), 5000):
            await cursor.executemany(_INSERT, rows[first : first + 5000])
            await connection.commit()
    return time.perf_counter() - started


async def executemany_sqlite(store, rows):
    started = time.perf_counter()
    with closing(sqlite3.connect(store.path)) as connection:
        for first in range(0, len(rows), 5000):
            with connection:
                connection.executemany(_INSERT.replace("%s", "?"), rows[first : first + 5000])
    return time.perf_counter() - started


async def create_tables(store):
    async with open_database(store.url, create=True) as database:
        await ensure_schema(database)


def compare(title, new_store, make_sink, peer, rows, runs, seed):
    ours, theirs = [], []
    for run in range(runs):
        windows = list(game_windows(seed + run, rows))
        plain = plain_rows(windows)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            stores = [new_store(folder / f"{side}.db") for side in ("ours", "theirs")]
            for store in stores:
                asyncio.run(create_tables(store))
            sink = make_sink(stores[0])
            spool(folder, sink, windows)
            ours.append(len(plain) / asyncio.run(deliver(folder, sink)))
            theirs.append(len(plain) / asyncio.run(peer(stores[1], plain)))
            assert stores[0].sums() == stores[1].sums()
            assert stores[0].row_count() == len(plain)
            for store in stores:
                if store.dialect == "mysql":
                    store.fetch(f"DROP DATABASE {store.name}")
    print_row(f"{title}, {rows:,} rows", spread(ours), spread(theirs), ratios(ours, theirs))
    score(f"A backlog into {title}, rows a second: {rows:,} rows", _TARGETS[title], ours, theirs)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[40_000, 400_000])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args(argv)
    print_heading(f"Delivery: rows per second (seed {arguments.seed})", "Into", "spystats", "executemany", "Ratio")
    with MysqlServer() as server:
        for rows in arguments.rows:
            sizes = (rows, arguments.runs, arguments.seed)
            compare(
                "MariaDB",
                lambda _: server.new_store(),
                lambda to: Mysql(name="to", url=to.url),
                executemany_mysql,
                *sizes,
            )
            compare("SQLite", SqliteStore, lambda to: Sqlite(name="to", path=to.path), executemany_sqlite, *sizes)


if __name__ == "__main__":
    main()
