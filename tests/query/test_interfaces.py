"""The commands, and a running agent's routes and upkeep."""

import csv
import io
import json
import time
from urllib.parse import urlencode

import pytest

from spystats.agent.cli import main
from spystats.query import Query
from support.agents import spystats
from support.history import DAY, event
from support.mysql_server import PASSWORD
from support.ports import free_port
from support.waiting import wait_for


@pytest.fixture
def command(history, capsys):
    history.add(event("k", "2024-05-01", 10, label="=1+1"), event("k", "2024-05-02", -5, label="a\x1b[2J,\n"))

    def run(*arguments):
        code = main([*arguments, "--db", history.store.url])
        printed = capsys.readouterr()
        return printed.out if code == 0 else f"{code} {printed.err}"

    return run


def test_a_series_is_a_table_with_bars(command):
    assert command("query", "k", "--every", "day", "--by", "label", "--agg", "count").splitlines() == [
        "time                       label        value",
        "2024-05-01T00:00:00+00:00  =1+1             1  " + "█" * 30,
        "2024-05-02T00:00:00+00:00  a\\x1b[2J,\\n      1  " + "█" * 30,
    ]


def test_in_csv_a_formula_stays_text_and_a_negative_number_a_number(command):
    for arguments in (
        ["query", "k", "--by", "label"],
        ["sql", "SELECT string_value AS label, CAST(numeric_value AS DECIMAL) AS value FROM spy_stats ORDER BY id"],
    ):
        rows = list(csv.reader(io.StringIO(command(*arguments, "--format", "csv"), newline="")))
        assert [(label, float(value)) for label, value in rows[1:]] == [("'=1+1", 10), ("a\x1b[2J,\n", -5)]


def test_explained_sql_can_be_pasted(command):
    assert "Hours built: 2." in command("rollup")
    explained = command("query", "k", "--explain")
    assert explained.startswith("-- spy_daily_labels: 2024-05-01T00:00:00Z to ")
    assert json.loads(command("sql", f"\n{explained}", "--format", "json")) == [{"value": 5}]
    assert "Hours built: 1." in command("rollup", "--recache", "--since", "2024-05-02")


def test_sql_only_reads_unless_told_otherwise(command, history, tmp_path):
    for statement in [
        "DELETE FROM spy_stats",
        "/* SELECT */ DROP TABLE spy_stats",
        "WITH one AS (SELECT 1) DELETE FROM spy_stats",
        "SELECT 1; DELETE FROM spy_stats",
        f"SELECT 1 INTO OUTFILE '{tmp_path}/out'",
    ]:
        assert command("sql", statement).startswith("1 error: "), statement
    assert history.store.row_count() == 2
    assert command("sql", "DELETE FROM spy_stats WHERE string_value LIKE '=%'", "--write") == "Rows changed: 1\n"


def test_sql_reads_a_file_as_windows_saves_it(sqlite):
    assert spystats("migrate", "--db", sqlite.url).returncode == 0
    done = spystats("sql", "--db", sqlite.url, "--format", "json", input="\ufeff-- rows\r\nSELECT 1 AS a, 2 AS a;\r\n")
    assert json.loads(done.stdout) == [{"a": 1, "a_2": 2}]


def test_reading_creates_no_database(sqlite, tmp_path, capsys):
    (tmp_path / "config.toml").write_text(sqlite.sink)
    assert main(["keys", "-c", str(tmp_path / "config.toml")]) == 1
    assert "there is no database" in capsys.readouterr().err
    assert not sqlite.path.exists()


def test_the_routes_answer_as_the_commands_do(store, start_agent, capsys):
    agent = start_agent(store.sink, '[dimensions]\nuuid = ["player"]', window="1d")
    agent.post([{"key": "k", "value": n, "tags": {"player": f"p{n}"}} for n in (1, 2)])
    assert agent.get("/v1/keys?fresh=true").json[0]["key"] == "k"
    agent.post({"key": "k", "value": 5, "uuid": "p1"})
    rows = [{"player": "p1", "value": 6}, {"player": "p2", "value": 2}]
    assert agent.get("/v1/query?key=k&by=player&since=2d&fresh=true").json == rows
    assert main(["query", "k", "--by", "player", "-c", str(agent.config), "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == rows

    many = Query.of("k", where={"uuid": [f"p{n}" for n in range(2, 5000)]})
    assert agent.request("POST", "/v1/query", urlencode(many.to_parameters())).json == [{"value": 2}]
    assert agent.get("/v1/query?key=k&format=csv").body == b"value\r\n8\r\n"
    assert "FROM spy_stats" in agent.get("/v1/query?key=k&explain=true").json[0]["sql"]
    statuses = {"query": 400, "query?key=k&top=x": 400, "query?key=kk": 404, "query?key=k&agg=distinct": 422}
    statuses |= {"keys?limit=0": 400, "keys?key=kk": 404, "query?key=k&keys=x": 400, "query?key=k&cls=x": 400}
    assert {path: agent.get(f"/v1/{path}").status for path in statuses} == statuses


def test_without_its_database_an_agent_answers_503(start_agent):
    agent = start_agent(f'[[sinks]]\ntype = "mysql"\nurl = "mysql://spy:{PASSWORD}@127.0.0.1:{free_port()}/stats"')
    agent.post({"key": "k"})
    for path in ("query?key=k", "query?key=k&fresh=true", "keys"):
        reply = agent.get(f"/v1/{path}")
        assert reply.status == 503
        assert PASSWORD.encode() not in reply.body


def test_an_agent_without_ddl_rights_rolls_up_and_follows_reloaded_retention(mysql, start_agent):
    assert main(["migrate", "--db", mysql.url]) == 0
    mysql.server.admin(f"REVOKE ALL ON {mysql.name}.* FROM spy@'%'")
    mysql.server.admin(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {mysql.name}.* TO spy@'%'")
    tables = [mysql.sink, '[rollups]\ninterval = "200ms"']
    agent = start_agent(*tables)
    agent.post({"key": "k", "value": 3, "time": time.time() - 10 * DAY})
    wait_for(lambda: mysql.fetch("SELECT value_sum FROM spy_daily_by_label") == [(3,)])
    assert mysql.row_count() == 1
    agent.configure(*tables, '[[retention]]\nkeys = ["k"]\nraw = "7d"')
    agent.reload()
    wait_for(lambda: mysql.row_count() == 0)
    assert agent.get("/v1/query?key=k").json == [{"value": 3}]
    assert not agent.log_events("rollups failed")
