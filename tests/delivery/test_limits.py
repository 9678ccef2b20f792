"""Everything is bounded, and the self-metrics add up."""

import itertools
import json
import shutil
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from spystats.delivery.journal import Submission
from spystats.delivery.ledger import Ledger, Limits
from spystats.delivery.spool_file import SpoolUnavailable
from spystats.sdk import Recorder, Sink
from support.agents import spystats
from support.proxy import Proxy
from support.waiting import wait_for


def balanced(agent):
    events = agent.status()["events"]
    assert events["received"] == events["stored"] + events["pending"] + events["rejected"] + events["dropped"]
    return events


def test_at_the_series_limit_the_window_is_sealed_early_and_the_key_is_named(start_agent, sqlite):
    agent = start_agent(sqlite.sink, max_series=100, window="1d")
    agent.post({"key": "calm"})
    for first in range(0, 1000, 50):
        agent.post([{"key": "request", "tags": {"id": number}} for number in range(first, first + 50)])
    window = agent.status()["window"]
    assert (window["exploding_key"], window["series"] <= 100, window["early_seals"] >= 6) == ("request", True, True)
    assert [event["key"] for event in agent.log_events("window sealed early at its limit")] == ["request"]

    agent.post([{"key": f"user.{number}.logins"} for number in range(500)])
    assert agent.status()["window"]["exploding_key"] == "user.*.logins"
    assert "exploding key: user.*.logins" in spystats("status", "-c", agent.config).stdout
    assert agent.stop() == 0
    assert (sqlite.row_count(), sqlite.sums()["request"]) == (1501, 1000)


def test_many_busy_counters_survive_a_kill_and_count_once_towards_the_series_limit(start_agent, sqlite):
    agent = start_agent(sqlite.sink, max_series=3100, window="1d", statsd=True)
    lines = "".join(f"n{number}:1|c\n" for number in range(3000)).encode()
    assert agent.post([{"key": f"n{number}"} for number in range(3000)]).status == 200
    for sent in (6000, 9000):
        with agent.connect_tcp() as connection:
            connection.sendall(lines)
        wait_for(lambda sent=sent: balanced(agent)["received"] == sent)
    assert agent.get("/v1/query?key=n0&fresh=true&since=2d").json == [{"value": 3}]
    assert agent.status()["window"]["early_seals"] == 0
    with agent.connect_tcp() as connection:
        connection.sendall(lines)
    wait_for(lambda: balanced(agent)["received"] == 12_000)
    # An unknown key seals nothing, but the answer still waits for the journal.
    assert agent.get("/v1/query?key=other&fresh=true").status == 404
    agent.kill()
    assert agent.start().stop() == 0
    assert sqlite.sums() == {f"n{number}": 4 for number in range(3000)}


def test_set_members_are_bounded_the_same_way(start_agent, sqlite):
    agent = start_agent(sqlite.sink, max_window_memory="100kB", window="1d")
    for first in range(0, 5000, 500):
        agent.post([{"key": "players", "kind": "distinct", "value": number} for number in range(first, first + 500)])
    assert agent.status()["window"]["exploding_key"] == "players"
    assert agent.stop() == 0
    assert (sqlite.sums(), sqlite.row_count() > 2) == ({"players": 5000}, True)


def fill(agent, number):
    return agent.post([{"key": "bulk", "label": f"{number} {row} {'x' * 500}"} for row in range(200)])


def test_a_full_spool_holds_senders_back_and_throws_nothing_out(start_agent, mysql):
    with Proxy(mysql.server.port) as proxy:
        proxy.silent = True
        agent = start_agent(proxy.sink(mysql, 'connection_timeout = "0.5s"'), max_spool="1MB", statsd=True)
        accepted = next(number for number in range(100) if fill(agent, number).status != 200)
        assert 5 <= accepted <= 12
        assert "the spool is full" in fill(agent, 0).json["error"]
        agent.send_udp("udp:1|c")
        wait_for(lambda: balanced(agent)["pending"] == accepted * 200 + 1)
        proxy.silent = False
        wait_for(lambda: mysql.sums() == {"bulk": accepted * 200, "udp": 1})
        assert fill(agent, 0).status == 200


def test_the_spool_leaves_its_disk_the_room_that_sealing_needs(tmp_path, monkeypatch):
    """A disk of 12 MB is simulated, since mounting one needs root."""

    def free():
        return 12e6 - sum(path.stat().st_size for path in tmp_path.iterdir())

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free()))
    ledger, out = Ledger(tmp_path, Limits()), Recorder()
    ledger.call(lambda: ledger.configure(Limits(), [Sink(name="dead")]))

    def commit_plenty():
        for number in range(200):
            out.count("bulk", label=f"{number:060000}")
            ledger.commit([Submission([out.drain()])])

    with pytest.raises(SpoolUnavailable):
        commit_plenty()
    ledger.seal()
    assert free() > 0
    assert ledger.figures().backlogs["dead"].rows > 30


def test_a_dead_sink_that_is_not_required_loses_its_oldest_rows_instead(start_agent, sqlite, tmp_path):
    (tmp_path / "file").touch()
    dead = f'[[sinks]]\ntype = "jsonl"\npath = "{tmp_path}/file/rows"\nrequired = false'
    agent = start_agent(sqlite.sink, dead, max_spool="1MB", max_series=100)
    for number in range(30):
        assert fill(agent, number).status == 200
        wait_for(lambda: not agent.sink("sqlite")["backlog_rows"])
    jsonl = agent.sink("jsonl")
    assert (jsonl["dropped_rows"] > 3000, jsonl["dropped_rows"] + jsonl["backlog_rows"]) == (True, 6000)
    assert (sqlite.sums(), balanced(agent)["dropped"]) == ({"bulk": 6000}, 0)


def test_the_self_metrics_add_up_at_every_moment(start_agent, sqlite):
    agent = start_agent(sqlite.sink, statsd=True)
    for round_ in itertools.count(1):
        agent.send_udp("good:1|c\nbad\ntimer:1:2|ms\ndatadog.dogstatsd.client.metrics:1|c")
        agent.post([{"key": "good"}, {"key": "total", "kind": "total", "value": round_}, {"kind": "count"}])
        if balanced(agent)["stored"] and round_ > 20:
            break
    with agent.connect_tcp() as connection:
        connection.sendall(b"x" * 200_000 + b"\n")
    events = wait_for(lambda: (events := balanced(agent))["dropped"] and not events["pending"] and events)
    assert events == {
        "received": 6 * round_ + 1,
        "stored": 4 * round_,
        "pending": 0,
        "rejected": 2 * round_,
        "dropped": 1,
        "dropped_by_cause": {"line_too_long": 1},
        "filtered": round_,
        "kernel_udp_drops": 0,
    }
    metrics = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(agent.get("/metrics").body.decode())
        for sample in family.samples
    }
    assert metrics["spystats_events_received_total",] == events["received"]
    assert metrics["spystats_events_dropped_total", "line_too_long"] == 1
    assert metrics["spystats_sink_stored_rows_total", "sqlite"] == sqlite.row_count()
    assert json.loads(spystats("status", "--url", agent.url, "--format", "json").stdout)["events"] == events
