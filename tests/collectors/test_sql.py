import re

import pytest

from spystats.collectors.mysql_status import FIGURES, METRICS, MysqlStatus
from spystats.collectors.sql import Sql
from spystats.sdk import ConfigError, SpystatsError
from support.collecting import tags, undocumented, values
from support.mysql_server import PASSWORD, MysqlServer
from support.ports import free_port
from support.waiting import wait_for

COUNT = {"key": "orders", "sql": "SELECT COUNT(*) AS value FROM orders"}


@pytest.fixture
def shop(store):
    charset = "CHARACTER SET utf8mb4" if store.dialect == "mysql" else ""
    store.fetch(f"CREATE TABLE orders (world VARCHAR(9), item VARCHAR(9) {charset}, day DATE, price DECIMAL(6, 2))")
    store.fetch(
        "INSERT INTO orders VALUES ('eu', 'thé', '2027-01-01', 1.25), ('eu', 'thé', '2027-01-01', 2.5),"
        " (NULL, 'pie', '2027-01-02', NULL)"
    )
    return store


def test_columns_become_values_dimensions_and_tags(running, shop):
    sql = """SELECT world, item AS label, day, COUNT(*) AS value, SUM(price) AS revenue
             FROM orders WHERE item LIKE '%' GROUP BY world, item, day -- a remark"""
    rows = running(Sql(url=shop.url, queries=[{"key": "orders", "sql": sql, "values": ["value", "revenue"]}])).sample()
    assert {(row.stat_key, row.world, row.string_value, row.numeric_value, row.kind) for row in rows} == {
        ("orders", "eu", tags(day="2027-01-01", label="thé"), 2, "gauge"),
        ("orders.revenue", "eu", tags(day="2027-01-01", label="thé"), 3.75, "gauge"),
        ("orders", None, tags(day="2027-01-02", label="pie"), 1, "gauge"),
    }


def test_each_run_sees_new_rows_and_a_total_stores_their_number(running, shop):
    collector = running(Sql(url=shop.url, queries=[{**COUNT, "sql": COUNT["sql"] + ";\n", "kind": "total"}]))
    assert collector.sample() == []
    shop.fetch("INSERT INTO orders (item) VALUES ('a'), ('b')")
    assert values(collector.sample()) == {"orders": 2}


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("SELECT value FROM missing", "missing"),
        ("DELETE FROM orders", "READ ONLY|syntax error"),
        ("DROP TABLE orders", "READ ONLY|syntax error"),
        ("SELECT 1 AS value; DELETE FROM orders", "syntax"),
        ("SELECT 1 AS valeu", 'no column "value"; did you mean "valeu"'),
        ("SELECT 'many' AS value", "'many' is not a number"),
        ("SELECT 1 AS value FROM orders a, orders b", "more than 5 rows"),
    ],
)
def test_a_bad_query_changes_nothing_and_costs_only_itself(running, shop, sql, reason):
    collector = running(Sql(url=shop.url, max_rows=5, queries=[{"key": "bad", "sql": sql}, COUNT]))
    assert values(collector.sample(allow_rejected=True)) == {"orders": 3}
    assert re.match(f"bad: .*({reason})", collector.intake.last_rejection)


def test_two_rows_of_one_series_are_not_taken_for_growth(running, shop):
    query = {"key": "price", "kind": "total", "sql": "SELECT item, price AS value FROM orders"}
    collector = running(Sql(url=shop.url, queries=[query]))
    assert collector.sample(allow_rejected=True) == []
    assert "add a GROUP BY" in collector.intake.last_rejection


def test_a_slow_query_is_given_up_on_the_server_too(running, shop):
    endless = "SELECT SUM(t0.price + t29.price) AS value FROM " + ", ".join(f"orders t{n}" for n in range(30))
    collector = running(Sql(url=shop.url, timeout="300ms", queries=[{"key": "slow", "sql": endless}]))
    with pytest.raises(SpystatsError, match=r"slow: no result within 0\.3s"):
        collector.sample()
    if shop.dialect == "mysql":
        wait_for(lambda: endless not in [row[7] for row in shop.fetch("SHOW FULL PROCESSLIST")])


def test_a_sqlite_path_is_relative_to_the_config_and_never_created(running, sqlite):
    sqlite.fetch("CREATE TABLE orders (id)")
    table = {"url": "sqlite:///stats.db", "queries": [COUNT]}
    assert values(running(Sql.from_table(table, sqlite.path.parent)).sample()) == {"orders": 0}
    with pytest.raises(SpystatsError, match="there is no database"):
        running(Sql.from_table(table, sqlite.path.parent / "elsewhere")).sample()


def test_another_kind_of_url_is_refused_without_its_password():
    with pytest.raises(ConfigError, match="expected mysql://") as refusal:
        Sql(url="postgres://ann:hush@db/shop", queries=[COUNT])
    assert "hush" not in str(refusal.value)


def test_the_servers_own_counters_need_no_privilege(running, mysql):
    mysql.fetch("CREATE USER IF NOT EXISTS watcher@'%' IDENTIFIED BY 'pw'")
    mysql.fetch("CREATE TABLE t (id INT)")
    url = f"mysql://watcher:pw@127.0.0.1:{mysql.server.port}"
    collector = running(MysqlStatus(url=url, counters=["Handler_wr*"], gauges=["open_files"]))
    collector.sample()
    for _ in range(3):
        mysql.fetch("REPLACE INTO t VALUES (1)")
    rows = collector.sample()
    found, keys = values(rows), {row.stat_key for row in rows}
    assert (found["mysql.up"], found["mysql.commands", "replace"], found["mysql.connections.attempts"]) == (1, 3, 3)
    assert found["mysql.connections.limit"] == mysql.fetch("SELECT @@max_connections")[0][0]
    assert keys == {key for key in FIGURES if "galera" not in key} | {
        *("mysql.up", "mysql.commands", "mysql.status.handler_write", "mysql.status.open_files")
    }
    assert not undocumented("mysql_status", keys | set(METRICS))


def test_a_dead_server_is_recorded_as_down_under_the_collectors_name(running):
    collector = running(MysqlStatus(url=f"mysql://spy:{PASSWORD}@127.0.0.1:{free_port()}", name="replica"))
    with pytest.raises(SpystatsError, match="can't connect") as failure:
        collector.sample()
    assert PASSWORD not in str(failure.value)
    assert values(collector.rows()) == {("mysql.up", tags(instance="replica")): 0}


def test_a_replicas_state_and_lag_are_measured(running, flavour):
    source_options = ["--log-bin=changes", "--server-id=2"]
    with MysqlServer(flavour, source_options) as source, MysqlServer(flavour) as replica:
        url = f"mysql://spy:{PASSWORD}@127.0.0.1:{replica.port}"
        collector = running(MysqlStatus(url=url, replication=True, include=["mysql.replica.*"]))
        assert collector.sample(allow_rejected=True) == []
        assert "can't measure replication" in collector.intake.last_rejection
        replica.admin(f"GRANT {'REPLICATION CLIENT' if flavour == 'mysql' else 'REPLICA MONITOR'} ON *.* TO spy@'%'")
        collector.run(collector.collector.close())  # privileges apply to new connections
        source.admin("GRANT REPLICATION SLAVE ON *.* TO spy@'%'")
        change, word = ("REPLICATION SOURCE", "SOURCE") if flavour == "mysql" else ("MASTER", "MASTER")
        login = {"HOST": "127.0.0.1", "PORT": source.port, "USER": "spy", "PASSWORD": PASSWORD, "DELAY": 3600}
        options = [f"{word}_{name} = {value!r}" for name, value in login.items()]
        replica.admin(f"CHANGE {change} TO {', '.join(options + ['SOURCE_SSL = 1'] * (flavour == 'mysql'))}")
        assert values(collector.sample()) == {"mysql.replica.running": 0}
        replica.admin("START REPLICA")
        wait_for(lambda: values(collector.sample()).get("mysql.replica.lag_seconds", 0) > 0)
        assert values(collector.sample())["mysql.replica.running"] == 1
