"""Each Grafana panel's SQL, with its macros expanded as Grafana's MySQL data source does."""

import json
import re
import time

import pytest
import yaml

from support.agents import Agent
from support.programs import ROOT
from support.waiting import wait_for

FOLDER = ROOT / "deploy/grafana"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in (FOLDER / "dashboards").glob("*.json")}
T0 = int(time.time()) // 3600 * 3600 - 3600
T1 = T0 + 60
# Grafana's quoting doubles a quote but leaves a backslash.
ODD = "it\\'s é"

CHOSEN = {"host": ODD, "events": f"mined {ODD}", "timers": f"took {ODD}", "gauges": f"online {ODD}"}
EXPECTED = {
    ("host", "CPU"): [(T0, "busy", 15)],
    ("host", "Load"): [(T0, "15m", 3), (T0, "1m", 1), (T0, "5m", 2)],
    ("host", "Memory"): [(T0, "total", 800), (T0, "used", 200)],
    ("host", "Disk space in use"): [(T0, "/", 40), (T0, "/data", 70)],
    ("host", "Network"): [(T0, "received", 15), (T0, "sent", 1)],
    ("host", "Disk I/O"): [(T0, "read", 2), (T0, "written", 3)],
    ("events", "Total"): [(12,)],
    ("events", "Players"): [(2,)],
    ("events", "Chunks"): [(2,)],
    ("events", "Sum by server"): [(T0, "a", 3), (T0, "b", 4), (T1, "a", 5)],
    ("events", "Active players"): [(T0, 2), (T1, 1)],
    ("events", "Top labels and tags"): [("stone", 8), ("dirt", 4)],
    ("events", "Top players"): [("ann", 8), ("bob", 4)],
    ("events", "Top chunks"): [(None, 1, 2, 8), ("nether", 1, 2, 4)],
    ("timers", "Observations"): [(T0, 4)],
    ("timers", "Average"): [(T0, 20)],
    ("timers", "Percentiles of the worst window"): [(T0, "p50", 50), (T0, "p95", 50), (T0, "p99", 50)],
    ("timers", "Slowest labels and tags"): [("slow", 50, 1), ("fast", 10, 3)],
    ("gauges", "Average by server"): [(T0, "a", 6), (T1, "a", 9)],
    ("gauges", "Range by series"): [("a", None, None, 4, pytest.approx(7), 9)],
}


def events():
    def host(key, value, kind="gauge", time=T0, server=ODD, **more):
        return {"key": f"system.{key}", "kind": kind, "value": value, "time": time, "server": server, **more}

    mined = {"key": CHOSEN["events"], "chunk_x": 1, "chunk_z": 2}
    return [
        host("cpu.percent", 10),
        host("cpu.percent", 20, time=T0 + 30),
        host("cpu.percent", 99, server="another"),
        *(host(f"load.{span}", load) for load, span in enumerate(("1m", "5m", "15m"), 1)),
        host("memory.percent", 25),
        host("memory.used_bytes", 200),
        host("memory.total_bytes", 800),
        host("disk.percent", 40, label="/"),
        host("disk.percent", 70, label="/data", tags={"zone": "eu"}),
        host("network.received_bytes", 600, "count", label="eth0"),
        host("network.received_bytes", 300, "count", label="eth1"),
        host("network.sent_bytes", 60, "count"),
        host("diskio.read_bytes", 120, "count"),
        host("diskio.written_bytes", 180, "count"),
        {**mined, "value": 3, "time": T0, "server": "a", "uuid": "ann", "label": "stone"},
        {**mined, "value": 4, "time": T0, "server": "b", "uuid": "bob", "label": "dirt", "world": "nether"},
        {**mined, "value": 5, "time": T1, "server": "a", "uuid": "ann", "label": "stone"},
        {**mined, "value": 1000, "time": T0 - 1, "uuid": "too early"},
        {"key": CHOSEN["timers"], "kind": "observe", "value": 10, "weight": 3, "time": T0, "label": "fast"},
        {"key": CHOSEN["timers"], "kind": "observe", "value": 50, "time": T0, "label": "slow"},
        *(
            {"key": CHOSEN["gauges"], "kind": "gauge", "value": value, "time": at, "server": "a"}
            for at, value in ((T0, 4), (T0 + 30, 8), (T1, 9))
        ),
    ]


@pytest.fixture(scope="module")
def filled(mysql_server, tmp_path_factory):
    store = mysql_server.new_store()
    agent = Agent(tmp_path_factory.mktemp("grafana"), store.sink).start()
    try:
        assert agent.post(events()).json["rejected"] == []
        wait_for(lambda: agent.status()["events"]["pending"] == 0)
    finally:
        agent.kill()
    return store


def expand(sql, variables):
    sql = re.sub(r"\$\{(\w+):sqlstring\}", lambda found: "'" + variables[found[1]].replace("'", "''") + "'", sql)
    sql = re.sub(r"\$__timeGroupAlias\((\w+), \$__interval\)", r'UNIX_TIMESTAMP(\1) DIV 60 * 60 AS "time"', sql)
    sql = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN FROM_UNIXTIME({T0}) AND FROM_UNIXTIME({T0 + 600})", sql)
    return sql.replace("$__interval_ms", "60000")


def test_every_panel_gives_the_right_numbers(filled):
    answers = {}
    for name, dashboard in DASHBOARDS.items():
        [variable] = [each for each in dashboard["templating"]["list"] if each["type"] == "query"]
        variables = {variable["name"]: dict(filled.fetch(variable["query"]))[CHOSEN[name]]}
        for panel in dashboard["panels"]:
            [target] = panel["targets"]
            rows = filled.fetch(expand(target["rawSql"], variables))
            if target["format"] == "time_series":
                assert [row[0] for row in rows] == sorted(row[0] for row in rows), "Grafana needs ascending times"
                rows.sort()
            answers[name, panel["title"]] = rows
    assert answers == EXPECTED


def test_provisioning_reads_the_documented_variables():
    [source] = yaml.safe_load((FOLDER / "provisioning/datasources/spystats.yaml").read_text())["datasources"]
    [provider] = yaml.safe_load((FOLDER / "provisioning/dashboards/spystats.yaml").read_text())["providers"]
    manual = (ROOT / "docs/dashboard.md").read_text()
    variables = re.findall(r"\$(\w+)", json.dumps(source))
    assert len(variables) == 4
    assert [text for text in [*variables, provider["options"]["path"]] if f"`{text}`" not in manual] == []
