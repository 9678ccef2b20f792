"""How long each dashboard view takes to draw in Chromium, on MariaDB with 10 million rows and 10,000 keys."""

import argparse
import math
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pymysql

from benchmarks.report import print_heading, print_row, spread
from benchmarks.targets import Target, score
from spystats.sdk.keys import PERCENTILES
from spystats.sdk.sketch import Sketch
from support.agents import SPYSTATS, Agent
from support.browsers import Tab, chromium
from support.mysql_server import MysqlServer

DAYS, DAY = 30, 86_400
ROUTES = 4
KINDS = {
    "game.mined": "count",
    "game.session": "record",
    "web.latency": "observe",
    **dict.fromkeys(["system.cpu.percent", "system.memory.percent", "system.disk.percent"], "gauge"),
    **dict.fromkeys(["system.network.received_bytes", "system.network.sent_bytes"], "count"),
}
OTHER_KEYS = 10_000 - len(KINDS)
SERVER_OPTIONS = ["--innodb-buffer-pool-size=4G", "--innodb-log-file-size=1G"]

VIEWS = {
    "Overview": "overview?",
    "Health": "health?",
    "Chart, busiest key by label": "explore?key=game.mined&",
    "Chart, busiest key by player": "explore?key=game.mined&by=uuid&",
    "Chart, drilled into a label": "explore?key=game.mined&where=label=block3&",
    "Chart, 100th key": "explore?key=app.key100&",
    "Histogram of sums per player": "explore?key=game.mined&show=histogram&",
    "Heat map": "explore?key=game.mined&show=map&",
    "Percentiles": "explore?key=web.latency&show=percentiles&",
    "Histogram of a timer": "explore?key=web.latency&show=histogram&",
    "Histogram of a record": "explore?key=game.session&show=histogram&",
}

# The time from the start of navigation to the second frame after the view says that it is done.
STOPWATCH = """
window.drawn = new Promise((resolve) => new MutationObserver(() => {
    if (document.querySelector("main")?.ariaBusy !== "false") return;
    requestAnimationFrame(() => requestAnimationFrame(() => resolve(performance.now())));
}).observe(document, {subtree: true, attributeFilter: ["aria-busy"]}));
"""


def connect(url):
    parts = urlsplit(url)
    account = {"user": parts.username, "password": parts.password, "database": parts.path[1:]}
    options = {"autocommit": True, "init_command": "SET time_zone = '+00:00'", "ssl_disabled": True}
    return pymysql.connect(host=parts.hostname, port=parts.port, **account, **options)


def load_keys(cursor):
    kinds = {**KINDS, **{f"app.key{number}": "count" for number in range(OTHER_KEYS)}}
    rows = [(key, key, kind) for key, kind in kinds.items()]
    cursor.executemany("INSERT INTO spy_keys (stat_key, name, kind) VALUES (%s, %s, %s)", rows)


def load_day(cursor, start, rows):
    """A fifth of the rows are one key's, with 2,000 players and 6,400 chunks. The other keys follow Zipf's law."""

    def insert(count, table="spy_stats", **columns):
        columns = {"stat_time": f"FROM_UNIXTIME({start} + seq * 1440 DIV {count} * 60)", "server": "'test'", **columns}
        select = f"SELECT {', '.join(map(str, columns.values()))} FROM seq_0_to_{count - 1}"
        return cursor.execute(f"INSERT INTO {table} ({', '.join(columns)}) {select}")

    def draw(salt, count, skewed=False):
        share = f"CONV(LEFT(MD5(CONCAT({start}, '{salt}', seq)), 8), 16, 10) / 4294967296"
        return f"FLOOR(POW({count + 1}, {share}) - 1)" if skewed else f"FLOOR({count} * {share})"

    player = f"CONCAT('player', {draw('player', 2000, skewed=True)})"
    place = {"world": "'overworld'", "chunk_x": draw("x", 80), "chunk_z": draw("z", 80)}
    mined = {"string_value": f"CONCAT('block', {draw('block', 20, skewed=True)})", "numeric_value": "1 + seq % 7"}
    done = insert(rows // 5, stat_key="'game.mined'", uuid=player, **place, **mined)
    done += insert(rows // 100, stat_key="'game.session'", uuid=player, numeric_value=draw("length", 7200, skewed=True))
    for key in (key for key in KINDS if key.startswith("system.")):
        done += insert(1440, stat_key=f"'{key}'", numeric_value=draw(key, 100))

    sketch, seeded = Sketch(), random.Random(start)
    sketch.add([seeded.lognormvariate(4, 0.5) for _ in range(200)])
    route = f"""CONCAT('{{"route":"/', seq % {ROUTES}, '"}}')"""
    parts = {"count": sketch.count, "sum": sketch.sum, "min": sketch.min, "max": sketch.max}
    for part, value in (parts | dict(zip(PERCENTILES, sketch.quantiles(PERCENTILES.values()), strict=True))).items():
        done += insert(1440 * ROUTES, stat_key=f"'web.latency:{part}'", string_value=route, numeric_value=value)
    encoded = f"X'{sketch.encode().hex()}'"
    insert(1440 * ROUTES, "spy_sketches", stat_key="'web.latency'", string_value=route, sketch=encoded)

    other = f"CONCAT('app.key', {draw('key', OTHER_KEYS, skewed=True)})"
    insert(rows - done, stat_key=other, string_value="CONCAT('label', seq % 3)", numeric_value=1)


def prepare(url, rows):
    subprocess.run([SPYSTATS, "migrate", "--db", url], check=True)
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        load_keys(cursor)
        first = int(time.time()) // 60 * 60 - DAYS * DAY
        for day in range(DAYS):
            load_day(cursor, first + day * DAY, math.ceil(rows / DAYS))
    subprocess.run([SPYSTATS, "rollup", "--db", url], check=True)


def check_total(tab, agent, url):
    """The page's figure is that of plain SQL."""
    since = datetime.fromtimestamp(int(time.time()) - 7 * DAY, UTC)
    page = tab.open(f"{agent.url}/#/explore?key=game.mined&since={since:%Y-%m-%dT%H:%M:%SZ}")
    with closing(connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute(
            "SELECT SUM(numeric_value) FROM spy_stats WHERE stat_key = 'game.mined' AND stat_time >= %s", [since]
        )
        assert page.locator(".figures dd").inner_text() == f"{cursor.fetchone()[0]:,.0f}"


def measure(url, ranges, runs):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sink = f'[[sinks]]\ntype = "mysql"\nurl = "{url}"'
        # It reads the rollups that `prepare` built, and builds none while it is timed.
        agent = Agent(folder, sink, "[rollups]\nenabled = false", window="60s").start()
        stack.callback(agent.kill)
        tab = Tab(stack.enter_context(chromium()))
        tab.page.add_init_script(STOPWATCH)
        check_total(tab, agent, url)

        def milliseconds(view):
            page = tab.open(f"{agent.url}/#/{view}")
            assert page.locator("main .message").count() == 0, page.locator("main").inner_text()
            return page.evaluate("window.drawn")

        print_heading("Milliseconds from loading the page to the drawn view", "View", *ranges)
        taken = {since: [] for since in ranges}
        for name, view in VIEWS.items():
            for since, views in taken.items():
                views.append([milliseconds(f"{view}since={since}") for _ in range(runs)])
            print_row(name, *(spread(views[-1]) for views in taken.values()))
        for since, views in taken.items():
            slowest = max(views, key=statistics.median)
            score(f"The dashboard's slowest view of {since}", Target(goal=1000, form="{:,.0f} ms"), slowest)
        assert tab.errors == []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--ranges", nargs="+", default=["1h", "24h", "7d", "30d"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--db", metavar="URL", help="a database that `prepare` has filled, in place of a new one")
    arguments = parser.parse_args()
    if arguments.rows < 2_500_000:
        parser.error("--rows must be at least 2500000, since the host's and the timer's series alone take 1.4 million")
    with ExitStack() as stack:
        if (url := arguments.db) is None:
            url = stack.enter_context(MysqlServer(options=SERVER_OPTIONS)).new_store().url
            prepare(url, arguments.rows)
        measure(url, arguments.ranges, arguments.runs)


if __name__ == "__main__":
    main()
