"""What survives a stop, a kill, an outage and a change of configuration."""

import json
import signal
import sqlite3
from contextlib import closing

import pytest

from support.agents import spystats
from support.chaos import no_disk_space
from support.ports import free_port
from support.proxy import Proxy
from support.waiting import wait_for


def dead_sink(name="mysql", settings=""):
    return f'[[sinks]]\ntype = "mysql"\nname = "{name}"\nurl = "mysql://spy@127.0.0.1:{free_port()}/x"\n{settings}\n'


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_delivers_the_open_window(start_agent, store, number):
    agent = start_agent(store.sink, statsd=True, window="1d")
    agent.post({"key": "http", "value": 2})
    agent.send_udp(*["udp:1|c"] * 200)
    with agent.connect_tcp() as connection:
        connection.sendall(b"tcp:1|c\n" * 5000)
        assert agent.stop(number) == 0
    assert store.sums() == {"http": 2, "udp": 200, "tcp": 5000}


def test_a_kill_keeps_every_kind_in_one_row_per_window(start_agent, store):
    agent = start_agent(store.sink, window="1d")

    def post(total, member):
        values = {"count": 1, "observe": 10, "record": 1, "total": total, "distinct": member}
        events = [{"key": kind, "kind": kind, "value": value} for kind, value in values.items()]
        assert agent.post([*events, {"key": "gauge", "kind": "gauge", "value": 3, "delta": True}]).status == 200

    post(100, "ann")
    agent.kill()
    agent.start()
    post(130, "ann")
    agent.kill()
    assert agent.start().stop() == 0
    found = {key: [row["numeric_value"] for row in store.rows(key)] for key in store.sums()}
    expected = {"count": [2], "observe:sum": [20], "record": [1, 1], "total": [30], "distinct": [1], "gauge": [6]}
    assert expected.items() <= found.items()

    agent.start()
    post(131, "bo")
    assert agent.stop() == 0
    assert store.sums()["total"] == 31
    assert store.rows("gauge")[-1]["numeric_value"] == 9


def test_datagrams_are_journalled_without_being_asked(start_agent, sqlite):
    agent = start_agent(sqlite.sink, statsd=True, window="1d")
    agent.send_udp("hits:7|c")

    def journalled():
        with closing(sqlite3.connect(agent.state_dir / "spool.db")) as spool:
            return spool.execute("SELECT SUM(events) FROM journal").fetchone()[0]

    wait_for(journalled)
    agent.kill()
    assert agent.start().stop() == 0
    assert sqlite.sums() == {"hits": 7}


def test_an_idempotency_key_counts_once_even_across_a_kill(start_agent, sqlite):
    agent = start_agent(sqlite.sink)
    events, key = [{"key": "sale"}, {"key": ""}], {"Idempotency-Key": "order-17"}
    first = agent.post(events, key)
    assert agent.post(events, key).json == first.json
    agent.kill()
    assert agent.start().post(events, key).json == first.json
    other = agent.post({"key": "refund"}, key)
    assert (other.status, "different body" in other.json["error"]) == (422, True)
    assert agent.stop() == 0
    assert sqlite.sums() == {"sale": 1}


def test_a_delivered_batch_is_not_sent_again_after_a_restart(start_agent, tmp_path):
    agent = start_agent(f'[[sinks]]\ntype = "jsonl"\npath = "{tmp_path}/rows.jsonl"')
    agent.post({"key": "once"})
    wait_for(lambda: agent.status()["events"]["stored"] == 1)
    agent.kill()
    assert agent.start().stop() == 0
    assert [json.loads(line)["stat_key"] for line in (tmp_path / "rows.jsonl").read_text().splitlines()] == ["once"]


def test_a_database_that_boots_later_gets_everything_and_the_log_stays_quiet(start_agent, own_server):
    store = own_server.new_store()
    own_server.kill()
    agent = start_agent(store.sink)
    assert agent.post({"key": "early", "value": 4}).status == 200
    wait_for(lambda: agent.sink("mysql")["failures"] >= 4)
    assert agent.get("/readyz").status == 200
    [complaint] = agent.log_events("sink failed")
    assert "Connection refused" in complaint["error"]
    own_server.start()
    wait_for(lambda: store.sums() == {"early": 4})
    wait_for(lambda: agent.log_events("sink recovered"))


def test_shutdown_has_a_deadline_and_leaves_the_rest_spooled(start_agent, mysql):
    with Proxy(mysql.server.port) as proxy:
        agent = start_agent(proxy.sink(mysql, 'connection_timeout = "1h"'), shutdown_timeout="1s", window="1d")
        wait_for(lambda: mysql.fetch("SHOW TABLES LIKE 'spy_receipts'"))
        proxy.silent = True
        agent.post({"key": "kept"})
        assert agent.stop() == 75
        assert agent.log_events("rows stay spooled until the next start")[0]["rows"] == 1
        proxy.silent = False
        assert agent.start().stop() == 0
    assert mysql.sums() == {"kept": 1}


def test_each_sink_goes_at_its_own_pace(start_agent, sqlite, mysql, tmp_path):
    agent = start_agent(dead_sink("dead"), sqlite.sink, mysql.sink, '[[sinks]]\ntype = "jsonl"\npath = "out/rows"')
    agent.post({"key": "hits", "value": 3, "world": "村"})
    wait_for(lambda: sqlite.sums() == mysql.sums() == {"hits": 3} and agent.sink("jsonl")["stored_rows"])
    row = json.loads((agent.folder / "out/rows").read_text())
    assert (row["stat_key"], row["world"], row["numeric_value"], row["kind"]) == ("hits", "村", 3, "count")
    assert (agent.sink("dead")["backlog_rows"], agent.status()["events"]["pending"]) == (1, 1)


def test_a_renamed_sink_keeps_its_backlog_and_a_new_window_repeats_nothing(make_agent, mysql):
    with Proxy(mysql.server.port) as proxy:
        proxy.silent = True
        agent = make_agent(proxy.sink(mysql, 'name = "old"')).start()
        agent.post({"key": "sealed"})
        wait_for(lambda: agent.sink("old")["backlog_rows"])
        agent.kill()
        agent.configure(proxy.sink(mysql, 'name = "old"'), window="1d")
        agent.start().post({"key": "open"})
        agent.kill()
        proxy.silent = False
        agent.configure(proxy.sink(mysql, 'name = "new"'), window="7s")
        assert agent.start().stop() == 0
    assert mysql.sums() == {"sealed": 1, "open": 1}


@pytest.mark.parametrize("choice", ["reassign", "discard"])
def test_a_removed_sinks_backlog_waits_for_a_decision(start_agent, sqlite, choice):
    agent = start_agent(dead_sink("gone"))
    agent.post({"key": "orphan"})
    assert agent.stop() == 0
    agent.configure(sqlite.sink)
    agent.start()
    assert agent.log_events("backlog kept for a sink that is not configured")[0]["sink"] == "gone"
    assert (agent.sink("gone")["state"], agent.sink("gone")["backlog_rows"]) == ("removed", 1)
    assert "gone (not configured): 1 rows" in spystats("spool", "-c", agent.config).stdout
    assert 'did you mean "gone"' in spystats("spool", "-c", agent.config, "--discard", "gon").stderr

    arguments = ["--reassign", "gone", "sqlite"] if choice == "reassign" else ["--discard", "gone"]
    assert spystats("spool", "-c", agent.config, *arguments).returncode == 0
    events = wait_for(lambda: (events := agent.status()["events"])["pending"] == 0 and events)
    if choice == "reassign":
        assert (sqlite.sums(), events["stored"]) == ({"orphan": 1}, 1)
    else:
        assert (sqlite.sums(), events["dropped_by_cause"]) == ({}, {"discarded": 1})


def test_a_full_disk_holds_senders_back_and_loses_nothing(start_agent, sqlite):
    agent = start_agent(sqlite.sink, statsd=True)
    assert agent.post({"key": "before"}).status == 200
    with no_disk_space(agent.process.pid):
        refused = agent.post({"key": "refused"})
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        agent.send_udp("during:1|c")
        wait_for(lambda: agent.status()["events"]["received"] == 2)
        agent.send_udp("during:1|c")
        assert "can't write the spool" in agent.status()["spool"]["error"]
    wait_for(lambda: sqlite.sums() == {"before": 1, "during": 2})


def test_two_agents_cannot_share_a_state_folder(start_agent, make_agent):
    first = start_agent()
    second = spystats("run", "-c", make_agent(state_dir=str(first.state_dir)).config)
    assert second.returncode == 1
    assert second.stderr == f"error: another agent is using {first.state_dir}; give each its own state_dir\n"


def test_a_spool_from_a_newer_release_is_refused_untouched(start_agent):
    agent = start_agent()
    agent.stop()
    with closing(sqlite3.connect(agent.state_dir / "spool.db")) as spool:
        spool.execute("PRAGMA user_version = 99")
    assert "has format 99" in spystats("run", "-c", agent.config).stderr
    assert not list(agent.state_dir.glob("damaged*"))
