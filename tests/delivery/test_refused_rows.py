import json

from support.agents import spystats
from support.waiting import wait_for

REFUSE_NEGATIVES = {
    "sqlite": "CREATE TRIGGER picky BEFORE INSERT ON spy_stats WHEN NEW.numeric_value < 0"
    " BEGIN SELECT RAISE(ABORT, 'picky'); END",
    "mysql": "ALTER TABLE spy_stats ADD CONSTRAINT picky CHECK (numeric_value >= 0)",
}
RELENT = {"sqlite": "DROP TRIGGER picky", "mysql": "ALTER TABLE spy_stats DROP CONSTRAINT picky"}


def picky_agent(make_agent, store):
    agent = make_agent(store.sink)
    assert spystats("check", "--connect", "-c", agent.config).returncode == 0
    store.fetch(REFUSE_NEGATIVES[store.dialect])
    return agent.start()


def test_refused_rows_are_isolated_listed_and_replayed(make_agent, store):
    agent = picky_agent(make_agent, store)
    events = [{"key": "hits", "label": number, "value": -1 if number in (7, 2500) else 1} for number in range(6000)]
    # Only its minimum is negative, but an observation's rows stay together.
    agent.post([*events, *({"key": "drift", "kind": "observe", "value": value} for value in (-1, 5, 5))])
    wait_for(lambda: agent.sink(store.dialect)["set_aside_rows"] == 9 and not agent.sink(store.dialect)["backlog_rows"])
    assert store.sums() == {"hits": 5998}
    assert "picky" in agent.log_events("row refused and set aside")[0]["reason"]

    listed = [json.loads(line) for line in spystats("refused", "-c", agent.config).stdout.splitlines()]
    assert sorted(row["string_value"] for row in listed if row["stat_key"] == "hits") == ["2500", "7"]
    assert all("picky" in row["reason"] for row in listed)

    store.fetch(RELENT[store.dialect])
    assert spystats("refused", "--replay", "-c", agent.config).stderr == "Rows queued again: 9\n"
    wait_for(lambda: agent.status()["events"]["stored"] == 6003)
    assert (store.sums()["hits"], store.sums()["drift:sum"], store.row_count()) == (5996, 9, 6007)


def test_shutdown_delivers_the_rows_beside_a_refused_one_which_can_be_discarded(make_agent, sqlite):
    agent = picky_agent(make_agent, sqlite)
    agent.post([{"key": "hits", "label": number, "value": 1 if number else -1} for number in range(100)])
    assert agent.stop() == 0
    assert sqlite.sums() == {"hits": 99}
    assert spystats("refused", "--discard", "-c", agent.config).stderr == "Rows discarded: 1\n"
    assert spystats("spool", "-c", agent.config).stdout == "Nothing is waiting.\n"


def test_a_small_max_allowed_packet_sets_aside_only_the_row_that_cannot_fit(start_agent, own_server):
    own_server.admin("SET GLOBAL max_allowed_packet = 16384")
    store = own_server.new_store()
    agent = start_agent(store.sink, window="1d")
    agent.post([{"key": f"key.{number}", "label": "é" * 50} for number in range(2000)])
    agent.post([{"key": "players", "kind": "distinct", "value": number} for number in range(5000)])
    agent.post({"key": "long", "label": "x" * 30_000})
    assert agent.stop() == 0
    assert (store.row_count(), store.sums()["players"]) == (2001, 5000)
    assert store.fetch("SELECT SUM(LENGTH(sketch)) FROM spy_sketches") == [(5000 * 8,)]
    assert "max_allowed_packet" in json.loads(spystats("refused", "-c", agent.config).stdout)["reason"]
