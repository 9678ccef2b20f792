"""Unmodified clients, and small inputs with known rows, through a real agent into each database."""

import json
import subprocess
from pathlib import Path

import pytest
import statsd
from datadog import DogStatsd

from support.programs import program

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_known_input_gives_known_rows(start_agent, store, case):
    agent = start_agent(store.sink, statsd=True, window="1d")
    agent.send_udp(*case["datagrams"])
    assert agent.stop() == 0

    rows = store.rows()
    for expected in case["rows"]:
        assert len([row for row in rows if expected.items() <= row.items()]) == 1, rows
    assert {row["stat_key"].split(":")[0] for row in rows} == {row["stat_key"].split(":")[0] for row in case["rows"]}
    assert sum(event["events"] for event in agent.log_events("input rejected")) == case["rejected"]


@pytest.mark.parametrize("transport", ["udp", "tcp", "unix"])
def test_the_statsd_client(start_agent, store, transport, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "stream")
    agent = start_agent(store.sink, statsd={"unix_stream": path}, window="1d")
    client = {
        "udp": lambda: statsd.StatsClient("127.0.0.1", agent.statsd_port),
        "tcp": lambda: statsd.TCPStatsClient("127.0.0.1", agent.statsd_port),
        "unix": lambda: statsd.UnixSocketStatsClient(path),
    }[transport]()
    client.incr("hits", 5)
    client.decr("hits")
    client.gauge("depth", -4)
    client.gauge("depth", 10, delta=True)
    with client.pipeline() as pipeline:
        for milliseconds in (10, 20, 30.5):
            pipeline.timing("save", milliseconds)
        for member in ("ann", "bo", "ann"):
            pipeline.set("seen", member)
    assert agent.stop() == 0
    client.close()

    percentiles = {"save:p50": pytest.approx(20, 0.01), "save:p95": pytest.approx(30.5, 0.01)}
    timer = {"save:count": 3, "save:sum": 60.5, "save:min": 10, "save:max": 30.5, **percentiles}
    assert store.sums() == {"hits": 4, "depth": 6, "seen": 2, **timer, "save:p99": pytest.approx(30.5, 0.01)}
    assert dict(store.fetch("SELECT stat_key, unit FROM spy_keys"))["save"] == "ms"


@pytest.mark.parametrize("transport", ["udp", "unixgram", "unixstream"])
def test_the_datadog_client(start_agent, store, transport, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    sockets = {"unix_datagram": str(folder / "unixgram"), "unix_stream": str(folder / "unixstream")}
    agent = start_agent(store.sink, '[dimensions]\nuuid = ["player"]', statsd=sockets, window="1d")
    where = (
        {"port": agent.statsd_port} if transport == "udp" else {"socket_path": f"{transport}://{folder / transport}"}
    )
    client = DogStatsd("127.0.0.1", **where, telemetry_min_flush_interval=0)
    client.increment("kills", 2, tags=["world:nether", "player:ann", "mob:bat"])
    client.gauge("temperature", -8, tags=["world:ice"])
    client.distribution("rtt", 1.5)
    client.event("Déployé", "line one\r\nline | two", alert_type="info", tags=["version:7"])
    client.service_check("db.up", 2, tags=["world:ice"], message="no | answer")
    client.count_with_timestamp("late", 3, 1_700_000_000)
    assert agent.stop() == 0
    client.close_socket()

    [kills] = store.rows("kills")
    assert (kills["world"], kills["uuid"], kills["string_value"]) == ("nether", "ann", '{"mob":"bat"}')
    [event] = store.rows("events")
    details = {"label": "Déployé", "text": "line one\r\nline | two", "alert_type": "info", "version": "7"}
    assert json.loads(event["string_value"]) == details
    assert store.rows("late")[0]["stat_time"].isoformat() == "2023-11-14T00:00:00+00:00"
    sums = {key: value for key, value in store.sums().items() if not key.startswith("rtt:")}
    assert sums == {"kills": 2, "temperature": -8, "events": None, "db.up": 2, "late": 3}
    assert store.sums()["rtt:sum"] == 1.5


def test_curl(start_agent, store):
    agent = start_agent(store.sink)
    event = '{"key": "block.break", "value": 3, "label": "stone", "world": "end", "chunk_x": -1, "chunk_z": 2}'
    curl = [program("curl", "curl"), "-sS", "--noproxy", "*", "-d", event, f"{agent.url}/v1/events"]
    assert json.loads(subprocess.check_output(curl)) == {"accepted": 1, "rejected": []}
    assert agent.stop() == 0

    [row] = store.rows()
    assert list(row.values())[1:] == ["block.break", "test", "end", -1, 2, None, 3, "stone"]
