"""`spy_stats` and its catalogue, as SQL users find them."""

import asyncio
import time

from spystats.db import open_database
from spystats.db.schema import VERSION, ensure_schema
from support.agents import spystats
from support.stores import COLUMNS

CIVSPY_EXAMPLE = """
SELECT uuid, sum(numeric_value) AS spysum
  FROM spy_stats
  WHERE stat_key = 'data label' AND stat_time >= TIMESTAMPADD(WEEK, -1, now())
  GROUP BY uuid
  ORDER BY spysum DESC;
"""


def test_civspys_example_query_gives_the_sums_that_were_sent(start_agent, mysql):
    agent = start_agent(mysql.sink, statsd=True)
    agent.send_udp("data label:4|c|#uuid:ann", "data label:1|c|#uuid:bo,world:end", "other:9|c|#uuid:bo")
    days = {"ann": [1, 8], "bo": [2, 3], "cy": [30]}
    now = time.time()
    agent.post(
        [
            {"key": "data label", "uuid": who, "value": 10, "time": now - day * 86_400}
            for who in days
            for day in days[who]
        ]
    )
    assert agent.stop() == 0
    assert mysql.fetch(CIVSPY_EXAMPLE) == [("bo", 21), ("ann", 14)]


def test_many_agents_can_create_civspys_columns_and_indexes_at_once(store):
    async def create():
        async with open_database(store.url, create=True) as database:
            await ensure_schema(database)

    async def together():
        await asyncio.gather(*(create() for _ in range(6)))

    asyncio.run(together())
    if store.dialect == "mysql":
        columns = [column[0] for column in store.fetch("SHOW COLUMNS FROM spy_stats")]
        indexed = [(row[2], row[4]) for row in store.fetch("SHOW INDEX FROM spy_stats") if row[2] != "PRIMARY"]
        assert store.fetch("SHOW TABLE STATUS LIKE 'spy_stats'")[0][14] == "utf8mb4_bin"
    else:
        columns = [column[1] for column in store.fetch("PRAGMA table_info(spy_stats)")]
        indexed = store.fetch(
            "SELECT i.name, c.name FROM pragma_index_list('spy_stats') i, pragma_index_info(i.name) c"
        )
    assert columns == ["id", *COLUMNS]
    assert {name: [column for index, column in indexed if index == name] for name, _ in indexed} == {
        "idx_spy_stats_time_key": ["stat_time", "stat_key"],
        "idx_spy_ext_key": ["server", "world", "chunk_x", "chunk_z", "uuid"],
        "idx_spy_stats_key_time": ["stat_key", "stat_time"],
    }
    assert store.fetch("SELECT MAX(version) FROM spy_schema") == [(VERSION,)]


def test_a_name_has_one_kind_for_all_agents_and_other_kinds_are_kept_beside_it(start_agent, store):
    long = "x" * 100
    first = start_agent(store.sink, statsd=True)
    first.send_udp("a:1|c", "b:80|ms", f"{long}:1|ms")
    assert first.stop() == 0
    second = start_agent(store.sink, statsd=True)
    second.send_udp("a:2|g", "a:3|ms", "b:9|c", f"{long}:4|g")
    second.post({"key": "b:count", "value": 5})
    assert second.stop() == 0

    sums = store.sums()
    expected = {"a": 1, "a:gauge": 2, "a:observe:sum": 3, "b:count": 1, "b:counter": 9, "b:count_": 5}
    assert expected.items() <= sums.items()
    assert (len(sums), max(map(len, sums))) == (5 + 3 * 7, 64)
    assert sorted(store.fetch("SELECT name, kind FROM spy_keys")) == [
        *(("a", "count"), ("a", "gauge"), ("a", "observe"), ("b", "count"), ("b", "observe"), ("b:count", "count")),
        *((long, "gauge"), (long, "observe")),
    ]


def test_a_newer_schema_is_refused_clearly(make_agent, store):
    agent = make_agent(store.sink)
    spystats("check", "--connect", "-c", agent.config)
    store.fetch("INSERT INTO spy_schema (version, applied_at) VALUES (99, '2030-01-01 00:00:00')")
    assert "schema version 99" in spystats("check", "--connect", "-c", agent.config).stderr


def test_a_table_without_transactions_is_refused(make_agent, mysql):
    mysql.fetch("CREATE TABLE spy_stats (id INT) ENGINE=MyISAM")
    assert "ENGINE=InnoDB" in spystats("check", "--connect", "-c", make_agent(mysql.sink).config).stderr


def test_jsonl_mends_its_own_half_written_row(start_agent, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"whole": 1}\n{"stat_time":"2026')
    agent = start_agent(f'[[sinks]]\ntype = "jsonl"\npath = "{path}"')
    agent.post({"key": "hits", "time": 1_800_000_000})
    assert agent.stop() == 0
    whole, row = path.read_text().splitlines()
    assert (whole, row[:54]) == ('{"whole": 1}', '{"stat_time":"2027-01-15T08:00:00Z","stat_key":"hits",')
