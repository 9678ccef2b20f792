"""Whether heavy work in the agent costs datagrams or answers, and the highest rate that loses nothing."""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.loads import make_load, send, udp_socket
from benchmarks.report import print_heading, print_row, spread
from benchmarks.targets import Target, score
from support.agents import spystats
from support.mysql_server import MysqlServer
from support.waiting import wait_for

_RATE = 50_000
_WINDOW = 10
_RUNS = 3
_STOCK_BUFFER = "208KiB"


def unpaced(port, rate, seconds):
    """Runs in a process of its own. Returns the rate that the sender really reached."""
    load = make_load(1, series=1000, lines=rate, packed=False)
    return rate * seconds / send(load, port, rounds=seconds, lines_per_second=rate, wait_for_reader=False)


def during(server, sender, work):
    """Keep sending, and asking for /healthz, until the work is done. Returns the drops and the slowest answer."""
    dropped_before, slowest = udp_socket(server.port)[1], 0
    with ThreadPoolExecutor(1) as thread:
        sending = sender.submit(unpaced, server.port, _RATE, 2)
        time.sleep(1)
        working = thread.submit(work)
        while not working.done():
            if sending.done():
                sending = sender.submit(unpaced, server.port, _RATE, 2)
            asked = time.perf_counter()
            assert server.agent.get("/healthz").status == 200
            slowest = max(slowest, time.perf_counter() - asked)
            time.sleep(0.02)
    working.result()
    sending.result()
    return udp_socket(server.port)[1] - dropped_before, slowest * 1000


def show(title, runs):
    dropped, slowest = zip(*runs, strict=True)
    print_row(title, sum(dropped), spread(slowest))
    score(f"{title}: datagrams dropped", Target(must=0, form="{:.0f}"), [sum(dropped)])
    score(f"{title}: slowest `/healthz`", Target(must=100, form="{:.0f} ms"), [max(slowest)])


def post_series(agent, series, **fields):
    for first in range(0, series, 20_000):
        assert agent.post([{**fields, "label": number} for number in range(first, first + 20_000)]).status == 200


def heavy_work(mysql, sender):
    store = mysql.new_store()
    with (
        tempfile.TemporaryDirectory() as folder,
        peers.spystats(Path(folder), store, _WINDOW, max_series=250_000) as server,
    ):
        agent = server.agent

        def ask(query):
            reply = agent.get(f"/v1/query?{query}&since=1h")
            assert reply.status == 200, reply.body

        def stored(key):
            time.sleep(0.5)
            return store.fetch(f"SELECT COUNT(*) FROM spy_stats WHERE stat_key = '{key}'") == [(200_000,)]

        def close_a_window(key):
            time.sleep(_WINDOW - time.time() % _WINDOW + 2.5)  # until the one before is sealed
            post_series(agent, 200_000, key=key)
            assert agent.status()["window"]["series"] >= 200_000
            return during(server, sender, lambda: wait_for(lambda: stored(key), 3 * _WINDOW))

        sender.submit(unpaced, server.port, _RATE, 1).result()
        show("Closing a window of 200,000 series", [close_a_window(f"wide{run}") for run in range(_RUNS)])
        post_series(agent, 40_000, key="rtt", kind="observe", value=5)
        ask("key=rtt&fresh=true&agg=count")
        for title, query in (
            ("A percentile from 40,000 sketches, by label", "key=rtt&agg=p95&by=label"),
            ("A query with 200,000 result rows", "key=wide0&by=label"),
        ):
            show(title, [during(server, sender, partial(ask, query)) for _ in range(_RUNS)])


def rolling_up(mysql, sender):
    store, start = mysql.new_store(), int(time.time()) - 5 * 86_400
    assert spystats("migrate", "--db", store.url).returncode == 0
    store.fetch(
        "INSERT INTO spy_stats (stat_time, stat_key, uuid, numeric_value, string_value)"
        f" SELECT FROM_UNIXTIME({start} + seq DIV 2), CONCAT('old.', seq % 10), seq % 500, 1, seq % 30"
        " FROM seq_1_to_500000"
    )

    def done():
        time.sleep(0.5)
        return store.fetch("SELECT SUM(value_sum) FROM spy_daily_by_label WHERE stat_key LIKE 'old.%'") == [(500_000,)]

    with tempfile.TemporaryDirectory() as folder, peers.spystats(Path(folder), store) as server:
        sender.submit(unpaced, server.port, _RATE, 1).result()
        show("Rolling up 500,000 rows", [during(server, sender, lambda: wait_for(done, 300))])


def loss_free_rate(mysql, sender, buffer):
    best = 0
    with (
        tempfile.TemporaryDirectory() as folder,
        peers.spystats(Path(folder), mysql.new_store(), 2, statsd={"receive_buffer": buffer}) as server,
    ):
        sender.submit(unpaced, server.port, 1000, 3).result()
        for rate in (5_000, 10_000, 20_000, 35_000, 50_000, 75_000, 100_000, 150_000, 200_000):
            before = udp_socket(server.port)[1]
            reached = sender.submit(unpaced, server.port, rate, 4).result()
            if udp_socket(server.port)[1] > before:
                return f"{best:,.0f}"
            best = reached
            if reached < rate * 0.9:
                break
    return f"{best:,.0f}, the most that the sender reached"


def main(argv=None):
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    with MysqlServer() as mysql, ProcessPoolExecutor(1) as sender:
        title = f"Heavy work at {_RATE:,} datagrams a second, with a 4 MiB buffer"
        print_heading(title, "Work", "Datagrams dropped", "Slowest /healthz, ms")
        heavy_work(mysql, sender)
        rolling_up(mysql, sender)
        print_heading("Highest loss-free rate, 1,000 series in 2 s windows", "Socket buffer", "Datagrams a second")
        for buffer in (_STOCK_BUFFER, "4MiB"):
            print_row(buffer, loss_free_rate(mysql, sender, buffer))


if __name__ == "__main__":
    main()
