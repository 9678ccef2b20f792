"""Outages, lost answers and several agents."""

import signal

import pytest

from spystats.client import Client, Count, Thing, Unavailable, Value
from support.clients import run_application, unique
from support.proxy import Proxy
from support.relay import Relay
from support.waiting import wait_for


@pytest.fixture
def pair(make_agent, sqlite):
    agents = [make_agent(sqlite.sink, server=name, window="60s") for name in ("a", "b")]
    for agent in agents:
        agent.start()
    return agents


def by_server(stats, key):
    return {row["server"]: row["value"] for row in stats.query(key, by="server")}


def test_agents_share_the_load_and_a_dead_or_stalled_one_is_avoided(pair):
    def send(key):
        for _ in range(10):
            stats.count(key)
            stats.flush()

    with Client(",".join(agent.url for agent in pair), timeout=60) as stats:

        class Shop(Thing, client=stats):
            stock = Value()
            sales = Count()

        send("shared")
        assert by_server(stats, "shared") == {"a": 5, "b": 5}

        for step in range(4):  # each flush is another agent's turn, yet order holds
            stats.gauge("level", 1, delta=True)
            for shop in map(Shop, range(8)):
                shop.delete() if step == 1 else shop.sales.incr()
                shop.stock.set(step)
            stats.flush()
        assert stats.query("level", agg="last") == [{"value": 4}]
        assert (Shop.stock.total(), Shop.sales.total()) == (8 * 3, 8 * 2)
        assert by_server(stats, "shop.sales").keys() == {"a", "b"}

        pair[0].kill()
        send("one dead")
        assert by_server(stats, "one dead") == {"b": 10}

        pair[0].start()
        wait_for(lambda: send("back") or "a" in by_server(stats, "back"))
        pair[1].process.send_signal(signal.SIGSTOP)
        send("one stalled")
        assert by_server(stats, "one stalled") == {"a": 10}


def test_a_batch_whose_fate_is_unknown_waits_for_its_agent(pair):
    with Relay(pair[0]) as relay, Client([relay.url, pair[1].url], timeout=60) as stats:
        relay.lose_answers, sent = True, 0
        while relay.lost < 3 or sent < 4:
            stats.count("k")
            sent += 1
            try:
                stats.flush(timeout=0.2)
            except Unavailable:
                continue
        with pytest.raises(Unavailable, match=relay.url):
            stats.flush(timeout=0.2)
        pair[0].kill()
        pair[0].start()
        relay.lose_answers = False
        stats.flush()
        assert by_server(stats, "k") == {"a": 1, "b": sent - 1}


def test_a_queued_batch_whose_sender_died_unanswered_counts_once(shared_agent, tmp_path):
    key = unique("k")
    with Relay(shared_agent) as relay:
        relay.lose_answers = True
        run_application(f"stats.count('{key}')", SPYSTATS_URL=relay.url, SPYSTATS_QUEUE=tmp_path)
        assert relay.lost
        relay.lose_answers = False
        with Client(relay.url, queue=tmp_path, timeout=60) as stats:
            assert stats.query(key) == [{"value": 1}]


def test_direct_mode_counts_once_when_commits_go_unanswered(mysql, mysql_server):
    with Proxy(mysql_server.port) as proxy:
        with Client(mysql.url.replace(f":{mysql_server.port}/", f":{proxy.port}/"), timeout=60) as stats:

            class Shop(Thing, client=stats):
                stock = Value()

            proxy.swallow_commit_replies = 4
            stats.count("k")
            Shop(1).stock.incr()
            assert Shop(1).stock.get() == 1
        assert proxy.swallowed == 4
    assert mysql.sums() == {"k": 1}


def test_a_wrong_token_is_named_and_loses_nothing(start_agent, sqlite, monkeypatch):
    agent = start_agent(sqlite.sink, http={"token": "old-secret"})
    monkeypatch.setenv("SPYSTATS_TOKEN", "new-secret\n")
    with Client(agent.url, timeout=60) as stats:
        stats.count("k", tags={"player": "ann"})
        with pytest.raises(Unavailable, match=r"401.*token"):
            stats.flush(timeout=2)
        agent.configure(sqlite.sink, '[dimensions]\nuuid = ["player"]', http={"token": "new-secret"})
        agent.reload()
        assert stats.query("k", by="player") == [{"player": "ann", "value": 1}]
    assert [(row["server"], row["uuid"], row["string_value"]) for row in sqlite.rows()] == [("test", "ann", None)]


def test_totals_and_gauge_changes_wait_for_the_agent_that_has_their_level(pair):
    labels = "abcdefgh"  # some have each agent as their home

    def send(reading):
        for label in labels:
            stats.total("bytes", reading, label=label)
            stats.gauge("level", 1, delta=True, label=label)
        stats.count("k")

    with Client([agent.url for agent in pair], timeout=60) as stats:
        send(100)
        stats.flush()
        pair[0].kill()
        for count, reading in enumerate((110, 120), 2):
            send(reading)
            assert stats.query("k")[0]["value"] >= count - 1
        pair[0].start()
        wait_for(lambda: stats.count("back") or "a" in by_server(stats, "back"))
        send(130)
        stats.flush()
        assert stats.query("bytes", by="label") == [{"label": label, "value": 30} for label in labels]
        assert stats.query("level", by="label", agg="last") == [{"label": label, "value": 4} for label in labels]
