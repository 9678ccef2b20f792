"""`POST /v1/events`, and the limits that hold for every request."""

import gzip
import json
import socket

import pytest

from support.agents import Agent, spystats
from support.waiting import wait_for


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    limits = {"max_body": "1MiB", "read_timeout": "2s"}
    agent = Agent(tmp_path_factory.mktemp("agent"), http=limits).start()
    yield agent
    agent.kill()


def test_every_kind_and_keyword_in_each_form_of_body(start_agent, store):
    agent = start_agent(store.sink, window="1h")
    at = {"time": "2026-05-01T14:30:05+02:00"}
    one = {"key": "sale", "label": "hat", "server": "shop", "world": "eu", "chunk_x": 1, "chunk_z": -1, "uuid": "ann"}
    array = [
        {"key": "depth", "kind": "gauge", "value": 5},
        {"key": "depth", "kind": "gauge", "value": -2, "delta": True},
    ]
    lines = [
        {"key": "rtt", "kind": "observe", "value": 8, "weight": 2.5},
        *({"key": "seen", "kind": "distinct", "value": member} for member in ("a", "b", "a")),
        *({"key": "bytes", "kind": "total", "value": reading} for reading in (100, 140)),
        {"key": "login", "kind": "record", "tags": {"ok": True}},
    ]
    assert agent.post({**one, **at}).json == {"accepted": 1, "rejected": []}
    assert agent.post(json.dumps([{**event, **at} for event in array], indent=2).encode()).json["accepted"] == 2
    as_saved_on_windows = "\ufeff" + "\r\n\r\n".join(json.dumps({**event, "time": 1777638605}) for event in lines)
    assert agent.post(gzip.compress(as_saved_on_windows.encode()), {"Content-Encoding": "gzip"}).json["accepted"] == 7
    assert agent.stop() == 0

    rows = {row.pop("stat_key"): row for row in store.rows()}
    assert list(rows["sale"].values())[1:] == ["shop", "eu", 1, -1, "ann", 1, "hat"]
    assert rows["login"]["string_value"] == '{"ok":"true"}'
    found = {key: (f"{rows[key]['stat_time']:%F %T}", rows[key]["numeric_value"]) for key in rows if ":m" not in key}
    hour, moment = "2026-05-01 12:00:00", "2026-05-01 12:30:05"
    assert found == {
        **{key: (hour, value) for key, value in {"sale": 1, "seen": 2, "bytes": 40, "rtt:count": 2.5}.items()},
        "rtt:sum": (hour, 20),
        "rtt:p50": (hour, 8),
        "rtt:p95": (hour, 8),
        "rtt:p99": (hour, 8),
        "depth": (moment, 3),
        "login": (moment, None),
    }


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ('{"kind": "count"}', "missing required field `key`"),
        ('{"key": "a", "vlaue": 2}', "unknown field `vlaue`"),
        ('{"key": "a", "kind": "timer"}', "'timer' - at `kind`; expected count, gauge"),
        ('{"key": "a", "value": "2"}', "must be a number"),
        ('{"key": "a", "value": true}', "got `bool`"),
        ('{"key": "a", "value": 1e200}', "finite and within"),
        ('{"key": "a", "value": null}', "needs a `value`, not null"),
        ('{"key": "a", "kind": "gauge"}', "needs a `value`"),
        ('{"key": "a", "weight": 2}', "`weight` goes with the kind observe"),
        ('{"key": "a", "kind": "observe", "value": 1, "weight": 0}', "above 0"),
        ('{"key": "a", "time": "2026-01-01T00:00:00"}', "has no zone"),
        ('{"key": "a", "time": "yesterday"}', "neither RFC 3339 nor"),
        ('{"key": "a", "chunk_x": 3000000000}', "32 bits"),
        ("7", "Expected `object`"),
    ],
)
@pytest.mark.parametrize("form", ['[{"key": "good"}, %s]', '{"key": "good"}\n%s'])
def test_a_bad_event_is_named_and_costs_only_itself(agent, event, reason, form):
    reply = agent.post((form % event).encode())
    [rejected] = reply.json["rejected"]
    assert (reply.status, reply.json["accepted"], rejected["index"]) == (200, 1, 1)
    assert reason in rejected["reason"]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"", "empty"),
        (b"hits:1|c", "not valid JSON"),
        (b'[\n{"key": "a"},\n{"key": "b"}\n', "not valid JSON"),
        (b'{"key": "caf\xe9"}', "UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_with_nothing_usable_gets_400(agent, body, reason):
    reply = agent.post(body)
    assert (reply.status, reply.json["accepted"]) == (400, 0)
    assert reason in reply.json["rejected"][0]["reason"]


def test_bodies_past_the_limits_are_refused(agent):
    assert agent.request("POST", "/v1/events", headers={"Content-Length": str(2**30)}).status == 413
    bomb = agent.post(gzip.compress(b" " * 2**28, 6), {"Content-Encoding": "gzip"})
    assert (bomb.status, bomb.json) == (413, {"error": "the body is over the limit of 1MiB"})
    assert agent.memory_peak() < 150e6
    assert "100000 events" in agent.post(b"1\n" * 100_001).json["error"]
    assert agent.post(b"not gzip", {"Content-Encoding": "gzip"}).status == 400
    assert "Traceback" not in agent.log


def test_slow_senders_are_cut_off(agent):
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n"
    starts = [
        b"",
        head,
        head + b"Content-Length: 99\r\n\r\n{",
        b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" + head,
    ]
    connections = [socket.create_connection(("127.0.0.1", agent.port), 60) for _ in starts]
    for connection, start in zip(connections, starts, strict=True):
        connection.sendall(start)
    assert agent.post({"key": "meanwhile"}).status == 200
    assert connections[2].recv(1000).startswith(b"HTTP/1.1 408")
    assert [connections[index].makefile("rb").read()[:12] for index in (0, 1, 3)] == [b"", b"", b"HTTP/1.1 200"]
    for connection in connections:
        connection.close()


def test_connections_past_the_limit_are_told_to_retry(start_agent):
    agent = start_agent(http={"max_connections": 2})
    idle = [socket.create_connection(("127.0.0.1", agent.port)) for _ in range(4)]
    assert wait_for(lambda: (reply := agent.get("/v1/status")).status == 503 and reply).headers["Retry-After"] == "1"
    for connection in idle:
        connection.close()
    wait_for(lambda: agent.status().get("http", {}).get("figures", {}).get("too_many_connections"))


def test_the_token_guards_all_but_the_probes(start_agent, sqlite):
    agent = start_agent(sqlite.sink, http={"token": "open-sesame"})
    for wrong in ("", "Bearer", "Bearer open-sesam", "Basic open-sesame", "Bearer é"):
        assert agent.post({"key": "intruder"}, {"Authorization": wrong}).status == 401
    anonymous = {
        path: agent.get(path, {"Authorization": ""}).status
        for path in ("/healthz", "/readyz", "/v1/status", "/metrics")
    }
    assert anonymous == {"/healthz": 200, "/readyz": 200, "/v1/status": 401, "/metrics": 401}
    assert agent.post({"key": "friend"}).status == 200
    assert "SPYSTATS_TOKEN" in spystats("status", "--url", agent.url).stderr
    assert agent.stop() == 0
    assert (sqlite.sums(), "open-sesame" in agent.log) == ({"friend": 1}, False)


def test_an_unknown_route_or_method_is_answered_in_json(agent):
    assert agent.get("/v1/event").json == {"error": "Not Found: GET /v1/event"}
    assert agent.get("/v1/events").headers["Allow"] == "POST"
