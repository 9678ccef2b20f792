"""The analysts' questions through the engine, beside plain SQL on CivSpy's own indexes."""

import argparse
import asyncio
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlencode

from benchmarks.targets import Target, score
from spystats.db import open_database
from spystats.query import Query, list_keys, run_query
from support.agents import SPYSTATS, Agent
from support.history import CIVSPY_TABLE
from support.mysql_server import MysqlServer
from support.stores import COLUMNS

DAY = 86_400
SERVER_OPTIONS = ["--innodb-buffer-pool-size=2G", "--innodb-log-file-size=1G"]
BUSY, RARE = "game.k0", "game.k19"
_SCORED_ROWS = 10_000_000
_TARGET = Target("plain SQL, on 10 million rows", 50, 200, "{:.0f}×", at_least=True)

_PLAIN = (
    "FROM spy_stats IGNORE INDEX (idx_spy_stats_key_time)"
    " WHERE stat_key = '{key}' AND stat_time >= FROM_UNIXTIME({since})"
)
_DAILY_SUMS = "SELECT DATE(stat_time) AS day, uuid, SUM(numeric_value) AS total {rows} GROUP BY 1, 2"
QUESTIONS = {
    "week's sum by uuid": ({"by": "uuid"}, "SELECT uuid, SUM(numeric_value) {rows} GROUP BY 1"),
    "day by label": (
        {"by": "label", "every": "day"},
        "SELECT DATE(stat_time), string_value, SUM(numeric_value) {rows} GROUP BY 1, 2",
    ),
    "daily actives": (
        {"agg": "distinct:uuid", "every": "day"},
        "SELECT DATE(stat_time), COUNT(DISTINCT uuid) {rows} GROUP BY 1",
    ),
    "top 5 per day": (
        {"by": "uuid", "every": "day", "top": 5},
        "SELECT day, uuid, total FROM (SELECT sums.*, ROW_NUMBER() OVER (PARTITION BY day ORDER BY total DESC, uuid)"
        f" AS place FROM ({_DAILY_SUMS}) AS sums) AS ranked WHERE place <= 5",
    ),
}


def load(store, rows, players):
    """Thirty days up to now. Of 20 keys the busiest has 37% of the rows; players, labels and places are uniform."""
    store.fetch(CIVSPY_TABLE.format(charset="utf8mb4 COLLATE utf8mb4_bin"))
    store.fetch("ALTER TABLE spy_stats DROP INDEX idx_spy_ext_key")
    pick = "CONV(SUBSTR(digest, {}, 5), 16, 10)".format
    store.fetch(
        f"INSERT INTO spy_stats ({', '.join(COLUMNS)})"
        f" SELECT FROM_UNIXTIME(({int(time.time()) - 30 * DAY} + seq * {30 * DAY} DIV {rows}) DIV 60 * 60),"
        f" CONCAT('game.k', FLOOR(20 * POW({pick(1)} / 1048576, 3))), CONCAT('server', {pick(5)} % 2),"
        f" ELT(1 + {pick(9)} % 3, 'world', 'nether', 'end'), {pick(13)} % 200 - 100, {pick(17)} % 200 - 100,"
        f" CONCAT(LEFT(MD5({pick(21)} % {players}), 24), '-0000-000000'), 1 + {pick(25)} % 64,"
        f" CONCAT('material_', {pick(28)} % 50) FROM (SELECT seq, MD5(seq) AS digest FROM seq_1_to_{rows}) AS random"
    )


def index(store):
    store.fetch("ALTER TABLE spy_stats ADD INDEX idx_spy_ext_key (server, world, chunk_x, chunk_z, uuid)")
    print(f"migrate: {command('migrate', store):.1f} s")


def command(name, store, *arguments):
    started = time.perf_counter()
    done = subprocess.run([SPYSTATS, name, "--db", store.url, *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - started


def build(store):
    """Rolls up while an agent ingests, and reports how long its events took to be stored."""
    waits, built = [], threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent(folder, store.sink, "[rollups]\nenabled = false").start()

        def ingest():
            while not built.wait(0.2):
                started = time.perf_counter()
                agent.post({"key": "bench.ingest"})
                [row] = agent.get("/v1/query?key=bench.ingest&fresh=true").json
                waits.append(time.perf_counter() - started)
                assert row["value"] >= len(waits)

        with ThreadPoolExecutor(1) as thread:
            sender = thread.submit(ingest)
            try:
                seconds = command("rollup", store)
            finally:
                built.set()
                wait([sender])
                agent.kill()
        sender.result()
    print(f"rollup: {seconds:.1f} s")
    print(
        f"meanwhile, event to answer: median {statistics.median(waits) * 1e3:.0f} ms, worst {max(waits) * 1e3:.0f} ms"
    )


def sizes(store):
    tables = ["spy_stats", *(f"spy_{span}_{name}" for span in ("hourly", "daily") for name in ("labels", "uuids"))]
    tables.append("spy_daily_chunks")
    store.fetch(f"ANALYZE TABLE {', '.join(tables)}")
    for table in tables:
        [(size,)] = store.fetch(
            "SELECT data_length + index_length FROM information_schema.tables"
            f" WHERE table_schema = DATABASE() AND table_name = '{table}'"
        )
        [(rows,)] = store.fetch(f"SELECT COUNT(*) FROM {table}")
        print(f"{table:20} {rows:12,} rows {size / 2**20:8.0f} MiB")


def timed(work, times):
    milliseconds = []
    for _ in range(times):
        started = time.perf_counter()
        result = work()
        milliseconds.append((time.perf_counter() - started) * 1e3)
    return milliseconds, result


def compare(store, row_count, keys=(BUSY, RARE), plain_runs=3):
    [(now,)] = store.fetch(f"SELECT UNIX_TIMESTAMP(MAX(stat_time)) FROM spy_stats WHERE stat_key = '{BUSY}'")
    since = now - 7 * DAY
    print(f"{'median ms':32}{'plain SQL':>10}{'Python':>9}{'ratio':>7}{'HTTP':>9}{'ratio':>7}{'command':>9}")
    with asyncio.Runner() as runner, tempfile.TemporaryDirectory() as folder:
        database = open_database(store.url)
        agent = Agent(folder, store.sink, "[rollups]\nenabled = false").start()

        def measure(name, query, sql):
            plain, wanted = timed(lambda: runner.run(database.fetch(sql)), plain_runs)
            ours, answer = timed(lambda: runner.run(run_query(database, query)), 9)
            http, reply = timed(lambda: agent.get(f"/v1/query?{urlencode(query.to_parameters())}"), 9)
            options = [f"--{option}={value}" for option, value in query.to_parameters()[1:]]
            whole = command("query", store, *query.keys, *options) * 1e3
            found = {tuple(str(v)[:10] if k == "time" else v for k, v in row.items()) for row in answer.rows}
            assert found == {(str(row[0]), *row[1:]) for row in wanted}
            assert reply.json == answer.rows
            plain = statistics.median(plain)
            if row_count >= _SCORED_ROWS:
                score(f"Query, times faster: {name}", _TARGET, [plain / run for run in ours])
            ours, http = statistics.median(ours), statistics.median(http)
            print(f"{name:32}{plain:10.0f}{ours:9.1f}{plain / ours:7.0f}{http:9.1f}{plain / http:7.0f}{whole:9.0f}")

        try:
            for key in keys:
                for name, (options, sql) in QUESTIONS.items():
                    rows = _PLAIN.format(key=key, since=since)
                    measure(
                        f"{name}, {'busy' if key == BUSY else 'rare'} key",
                        Query.of(key, since=since, **options),
                        sql.format(rows=rows),
                    )
            print(f"list the keys: {statistics.median(timed(lambda: runner.run(list_keys(database)), 5)[0]):.0f} ms")
        finally:
            agent.kill()
            runner.run(database.close())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--players", type=int, default=2_000)
    arguments = parser.parse_args()
    for rows in arguments.rows:
        print(f"\n{rows:,} rows over 30 days, {arguments.players:,} players")
        with MysqlServer(options=SERVER_OPTIONS) as server:
            store = server.new_store()
            store.url += "?connection_timeout=10m"
            load(store, rows, arguments.players)
            index(store)
            build(store)
            sizes(store)
            compare(store, rows)


if __name__ == "__main__":
    main()
