import asyncio
import sys
import threading
import time
from datetime import UTC, datetime

import pytest

from spystats.client import Client, ConfigError, Dropped, QueryError, Unavailable, UnknownKey
from spystats.sdk import Recorder
from spystats.sdk.series import series_fields
from support.clients import unique
from support.ports import free_port
from support.waiting import wait_for


def value(stats, key, **options):
    [row] = stats.query(key, **options)
    return row["value"]


def counts(recorder):
    tallies = recorder.drain().tallies
    return [
        (tally.start, series_fields(series).string_value, sum_)
        for tally in tallies
        for series, sum_ in tally.counts.items()
    ]


def test_every_verb_is_read_back_at_once(stats):
    key = unique("verb")
    stats.count(f"{key}.count", 2, world="eu", tags={"route": "/a"})
    stats.bind(f"{key}.count", world="us").count(3)
    stats.gauge(f"{key}.gauge", 10)
    stats.total(f"{key}.total", 100)
    stats.flush()
    stats.gauge(f"{key}.gauge", -4, delta=True)
    stats.total(f"{key}.total", 130)
    for number in range(1, 101):
        stats.observe(f"{key}.observe", number)
        stats.distinct(f"{key}.distinct", number % 7)
    stats.record(f"{key}.record", 5, time=datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC))

    assert stats.query(f"{key}.count", by="world") == [{"world": "us", "value": 3}, {"world": "eu", "value": 2}]
    assert value(stats, f"{key}.count", where={"route": "/a"}) == 2
    assert value(stats, f"{key}.gauge", agg="last") == 6
    assert value(stats, f"{key}.total") == 30
    assert value(stats, f"{key}.observe:max", agg="max") == 100
    assert value(stats, f"{key}.observe", agg="p95") == pytest.approx(95, rel=0.01)
    assert value(stats, f"{key}.distinct") == 7
    assert value(stats, f"{key}.record") == 5
    [row] = stats.store.rows(f"{key}.record")
    assert row["stat_time"] == datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert row["server"]


def test_more_than_one_batch_holds_arrives_whole(stats):
    key = unique("large")
    for number in range(6_000):
        stats.count(key, uuid=number)
    for number in range(40_000):
        stats.distinct(f"{key}.members", number)
    stats.count(key, label="x" * 60_000)
    assert value(stats, key) == 6_001
    assert value(stats, f"{key}.members") == 40_000


def test_a_bad_question_gets_the_same_error_in_every_mode(stats):
    with pytest.raises(UnknownKey, match="never_recorded"):
        stats.query("never_recorded")
    with pytest.raises(QueryError, match="time zone"):
        stats.query("never_recorded", every="day", tz="Mars/Olympus")


def test_async_forms_and_plain_ones_both_work_inside_a_loop(stats):
    key = unique("async")

    async def main():
        stats.count(key)
        await stats.aflush()
        stats.count(key)
        return await asyncio.gather(*(stats.aquery(key) for _ in range(6))), stats.query(key)

    awaited, plain = asyncio.run(main())
    assert [*awaited, plain] == [[{"value": 2}]] * 7


def test_events_are_sent_without_a_flush(store):
    with Client(store.url, server="web-1", tags={"app": "shop"}, interval="50ms") as stats:
        stats.count("unflushed", 3)
        [row] = wait_for(lambda: store.rows("unflushed"))
    assert (row["numeric_value"], row["server"], row["string_value"]) == (3, "web-1", '{"app":"shop"}')
    assert row["stat_time"].second == 0


def test_threads_that_count_while_others_flush_lose_nothing(sqlite):
    def count():
        bound = stats.bind("busy", label="bound")
        for number in range(30_000):
            stats.count("busy", tags={"part": "abc"[number % 3]})
            bound.count(2)
            stats.observe("wait", 0.5)

    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with Client(sqlite.url, interval="1ms", timeout=60) as stats:
            threads = [threading.Thread(target=count) for _ in range(4)]
            for thread in threads:
                thread.start()
            while any(thread.is_alive() for thread in threads):
                stats.flush()
    finally:
        sys.setswitchinterval(before)
    assert [sqlite.sums()[key] for key in ("busy", "wait:count", "wait:sum")] == [360_000, 120_000, 60_000]
    assert stats.intake.accepted == 360_000


@pytest.mark.parametrize("verb", ["count", "bound count", "observe"])
def test_an_event_that_a_drain_overtakes_is_kept(verb):
    class OvertakingTime(float):
        def __lt__(self, until):
            in_time = float(self) < until
            if overtake and in_time:
                drained.append(overtake.pop()())
            return in_time

    overtake, drained = [], []
    out = Recorder(clock=lambda: OvertakingTime(1e9))
    count = out.bind("k").count if verb == "bound count" else lambda: getattr(out, verb)("k", 1)
    for _ in range(3):
        count()
    overtake.append(out.drain)
    count()
    assert [changes.events for changes in (*drained, out.drain())] == [3, 1]


def test_a_busy_series_is_cut_exactly_at_the_windows_end():
    now = [1e9 + 0.9]
    out = Recorder(clock=lambda: now[0])
    for _ in range(5):
        out.count("k")
    now[0] = 1e9 + 1
    for _ in range(7):
        out.count("k")
    assert counts(out) == [(1e9, None, 5), (1e9 + 1, None, 7)]


def test_arguments_that_are_equal_but_read_differently_stay_apart():
    out = Recorder(clock=lambda: 1e9)
    for _ in range(4):
        for one in (1, True, 1.0, 0, False):
            out.count("k", label=one)
            out.count("k", tags={"a": "x", "b": one})
        out.count("k", tags={"a": "x"})
    expected = {"1": 8, "true": 4, "0": 4, "false": 4}
    expected |= {f'{{"a":"x","b":"{text}"}}': sum_ for text, sum_ in expected.items()} | {'{"a":"x"}': 4}
    assert {string: sum_ for _, string, sum_ in counts(out)} == expected


def test_bad_events_are_counted_and_logged_and_cost_only_themselves(sqlite, caplog):
    with Client(sqlite.url) as stats:
        for _ in range(3):
            stats.count("k")
        for bad in (float("nan"), 10**400, "1", None):
            stats.count("k", bad)
        for where in ({"tags": ["a"]}, {"tags": {"a": []}}, {"label": {}}, {"time": 1.7e12}, {"tags": {"a": "\ud800"}}):
            stats.count("k", **where)
        stats.count(None)
        with stats.timer([]):
            pass
    assert sqlite.sums() == {"k": 3}
    assert stats.intake.rejected == 11
    assert "events rejected: 11 so far" in caplog.text


def test_a_timer_times_blocks_functions_and_generators(sqlite, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("spystats.client.timer.perf_counter", lambda: now[0])

    def take(seconds):
        now[0] += seconds

    with Client(sqlite.url) as stats:
        shared = stats.timer("overlapping")

        @stats.timer("plain")
        def plain():
            take(1)
            raise KeyError

        @stats.timer("generator")
        def generator():
            yield take(2)
            take(2)

        @stats.timer("coroutine")
        async def coroutine():
            await asyncio.sleep(0)
            take(3)
            return "result"

        async def overlap():
            async with shared:
                take(1)
                await asyncio.sleep(0)

        async def main():
            await asyncio.gather(overlap(), overlap())
            return await coroutine()

        with pytest.raises(KeyError), stats.timer("block"):
            plain()
        assert list(generator()) == [None]
        assert asyncio.run(main()) == "result"
        assert plain.__name__ == "plain"
    sums = {key[:-4]: sum_ for key, sum_ in sqlite.sums().items() if key.endswith(":sum")}
    assert sums == {"plain": 1000, "block": 1000, "generator": 4000, "coroutine": 3000, "overlapping": 3000}
    assert sqlite.fetch("SELECT DISTINCT unit FROM spy_keys") == [("ms",)]


def test_without_an_agent_recording_goes_on_and_the_loss_is_counted(caplog):
    stats = Client(f"http://127.0.0.1:{free_port()}")
    stats.count("k")
    with pytest.raises(Unavailable, match="Connection refused"):
        stats.flush(timeout=1)
    stats.count("k")
    stats.close(timeout=0.1)
    assert stats.intake.dropped == {"unsent_at_close": 2}
    assert "closed with 2 events unsent" in caplog.text


def test_a_long_outage_is_bounded_and_the_next_flush_tells_of_the_drops(make_agent, sqlite, monkeypatch):
    monkeypatch.setattr("spystats.sdk.recorder.MAX_HELD_BYTES", 100_000)
    agent = make_agent(sqlite.sink)
    with Client(agent.url, max_backlog="100kB", interval="5ms", timeout=60) as stats:
        offered = 0
        while not (stats._sender().outbox.is_full() and stats.intake.dropped):
            for _ in range(100):
                stats.record("k", 1)
            offered += 100
            time.sleep(0.005)
        assert offered < 200_000
        agent.start()
        with pytest.raises(Dropped, match="buffer_full"):
            stats.flush()
        assert value(stats, "k") == offered - stats.intake.dropped["buffer_full"]
        stats.flush()


def test_a_row_that_the_server_refuses_costs_only_itself(mysql):
    with Client(mysql.url) as stats:
        stats.count("first")
        stats.flush()
        mysql.fetch("ALTER TABLE spy_stats MODIFY world VARCHAR(5)")
        for world in ("a", "much too long", "b"):
            stats.count("k", world=world)
        with pytest.raises(Dropped, match=r"1 events.*too long"):
            stats.flush()
    assert mysql.sums() == {"first": 1, "k": 2}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "localhost:8127"}, "expected http://"),
        ({"url": "postgres://me:hunter2@host/db"}, "expected http://"),
        ({"url": "http://me:hunter2@host"}, "token"),
        ({"url": "mysql://me:hunter2@host"}, "name the database"),
        ({"url": "sqlite://stats.db"}, "sqlite:///"),
        ({"url": ["http://a", "mysql://me:hunter2@host/db"]}, "only agents"),
        ({"url": []}, "empty"),
        ({"token": "hunter2\r\nHost: x"}, "token"),
        ({"interval": 0}, "interval"),
        ({"window": 0.5}, "window"),
        ({"tags": {"a": []}}, "tag"),
        ({"queue": __file__}, "queue"),
    ],
)
def test_a_bad_setting_is_named_without_its_secret(settings, message):
    with pytest.raises(ConfigError, match=message) as raised:
        Client(**{"url": f"http://127.0.0.1:{free_port()}", **settings})
    assert "hunter2" not in str(raised.value)
