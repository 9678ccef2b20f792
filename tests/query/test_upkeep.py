import pytest

from spystats.db import DatabaseError
from spystats.db.schema import ensure_schema
from spystats.query import Unanswerable, rollups
from spystats.query.settings import RetentionRule
from spystats.query.upkeep import claim
from spystats.sdk import ConfigError
from support.history import CIVSPY_TABLE, DAY, HOUR, History, at, event
from support.mysql_server import MysqlServer
from support.waiting import wait_for

NOW = at("2024-06-01T12:00")
OLD = at("2024-05-01T10:00")
WEEK = {"keys": ["*"], "raw": "7d"}


def insert(store, time, value, id_="NULL"):
    columns = "id, stat_time, stat_key, numeric_value"
    store.fetch(f"INSERT INTO spy_stats ({columns}) VALUES ({id_}, '{time}', 'theirs', {value})")


def test_queries_use_rollups_unasked_and_read_a_late_rows_hour_raw(history):
    history.add(*(event("k", OLD + n * 6 * HOUR, uuid="u") for n in range(12)))
    assert history.tables_read("k") == {"spy_stats"}
    assert history.roll_up(now=NOW).hours_built == 12
    assert history.tables_read("k") == {"spy_daily_labels"}
    assert history.tables_read("k", by="uuid", every="day", tz="Europe/Berlin") == {"spy_hourly_uuids"}
    history.add(event("k", OLD + DAY))
    assert history.tables_read("k") == {"spy_daily_labels", "spy_hourly_labels", "spy_stats"}
    assert history.value("k") == 13
    assert [history.roll_up(now=NOW).hours_built for _ in range(2)] == [1, 0]
    assert history.store.fetch("SELECT SUM(value_sum) FROM spy_daily_by_uuid") == [(13,)]


def test_chunks_are_rolled_up_once_their_day_is_over(history):
    heat_map = {"by": "chunk_x,chunk_z", "where": "chunk_x!=null"}
    history.add(event("k", OLD, 1, chunk_x=1, chunk_z=2), event("k", OLD + HOUR, 2, chunk_x=1), event("k", OLD, 4))
    for now, tables in [(OLD + 5 * HOUR, {"spy_stats"}), (NOW, {"spy_daily_chunks"})]:
        history.roll_up(now=now)
        assert history.tables_read("k", **heat_map) == tables
        assert history.rows("k", **heat_map) == [(1, None, 2), (1, 2, 1)]
    assert history.rows("k", by="chunk_x") == [(None, 4), (1, 3)]
    history.add(event("k", OLD, 8, chunk_x=1, chunk_z=2))
    history.roll_up(now=NOW)
    assert history.rows("k", **heat_map) == [(1, 2, 9), (1, None, 2)]
    history.roll_up(WEEK, now=NOW)
    with pytest.raises(Unanswerable, match="expired"):
        history.rows("k", **heat_map)


def test_days_that_were_rolled_up_before_there_were_chunk_rollups_get_them(history):
    history.add(event("k", OLD, chunk_x=1))
    history.roll_up(now=NOW)
    history.store.fetch("DROP TABLE spy_daily_chunks")
    history.store.fetch("DELETE FROM spy_schema WHERE version > 1")
    assert history.value("k", where="chunk_x=1") == 1
    history.run(ensure_schema(history.database))
    assert history.value("k", where="chunk_x=1") == 1
    history.roll_up(now=NOW)
    assert (history.value("k", where="chunk_x=1"), history.tables_read("k", where="chunk_x=1")) == (
        1,
        {"spy_daily_chunks"},
    )


def test_another_writers_row_may_be_thirty_minutes_late(history):
    insert(history.store, "2024-06-01 10:00:00", 1)
    history.roll_up(now=at("2024-06-01T11:29:59"))
    insert(history.store, "2024-06-01 10:59:59", 2)
    assert history.value("theirs") == 3
    assert history.roll_up(now=at("2024-06-01T11:30")).hours_built == 1


def test_a_later_row_is_found_by_its_id_or_else_by_recache(history):
    insert(history.store, "2024-05-01 10:00:00", 1, id_=10)
    history.roll_up(now=NOW)
    insert(history.store, "2024-05-01 10:30:00", 2)
    history.roll_up(now=NOW)
    assert history.value("theirs") == 3
    insert(history.store, "2024-05-01 10:40:00", 4, id_=5)
    assert history.roll_up(now=NOW, recache=(OLD + 1, OLD + 2)).hours_built == 1
    assert history.value("theirs") == 7


def test_an_interrupted_run_carries_on(history):
    history.add(*(event("k", OLD + n * DAY) for n in range(5)))

    def stop_early(done, total):
        if done == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        history.roll_up(now=NOW, progress=stop_early)
    assert history.value("k") == 5
    assert history.roll_up(now=NOW).hours_built == 3


def test_a_row_that_arrives_during_a_build_keeps_its_hour_marked(history, monkeypatch):
    history.add(event("k", OLD))
    rebuild = rollups._rebuild

    async def rebuild_then_write(*arguments):
        await rebuild(*arguments)
        await history.deliver([event("k", OLD)])

    monkeypatch.setattr(rollups, "_rebuild", rebuild_then_write)
    history.roll_up(now=NOW)
    assert history.value("k") == 4


def test_building_neither_waits_for_an_open_write_nor_loses_it(mysql):
    with History(mysql) as history, mysql.server.connect(mysql.name) as writer:
        history.add(event("k", OLD))
        writer.begin()
        writer.query(
            "INSERT INTO spy_stats (stat_time, stat_key, numeric_value) VALUES ('2024-05-01 10:00:01', 'k', 2)"
        )
        writer.query(f"INSERT INTO spy_marks VALUES ({OLD}, 'open', NULL)")
        assert history.roll_up(WEEK, now=NOW).rows_expired == 1
        writer.commit()
        assert history.value("k") == 3


def test_a_key_follows_the_first_rule_and_nothing_expires_without_one(history):
    history.add(*(event(key, time) for key in ("a.keep", "a.drop", "b") for time in (OLD, NOW - DAY)))
    assert history.roll_up(now=NOW).rows_expired == 0
    assert history.roll_up({"keys": ["a.keep"]}, {"keys": ["a.*"], "raw": "7d"}, now=NOW).rows_expired == 1
    assert history.store.sums() == {"a.keep": 2, "a.drop": 1, "b": 2}
    assert history.value("a.drop") == 2


def test_neither_a_late_row_nor_recache_wipes_out_an_expired_hour(history):
    history.add(event("k", OLD, 5), event("o", OLD, [1, 1], "observe"), event("d", OLD, "ab", "distinct"))
    history.roll_up(WEEK, now=NOW)
    assert history.store.row_count() == 0
    assert history.store.fetch("SELECT COUNT(*) FROM spy_sketches") == [(0,)]
    history.add(event("k", OLD, 2), event("o", OLD, [9], "observe"), event("d", OLD, "bc", "distinct"))
    for rules, recache in [([], None), ([], (0, NOW)), ([WEEK], None), ([WEEK], (0, NOW))]:
        history.roll_up(*rules, now=NOW, recache=recache)
        assert (history.value("k"), history.value("d")) == (7, 3)
        assert history.value("o", agg="p50") == pytest.approx(1, rel=0.01)


def test_what_the_archive_cannot_answer_is_refused(history):
    history.add(*(event("k", time, chunk_x=1, uuid="u", label="x") for time in (OLD, OLD + 3000, NOW - DAY)))
    history.roll_up(WEEK, now=NOW)
    assert history.rows("k", by="uuid,label") == [("u", "x", 3)]
    for options in [
        {"by": "chunk_x"},
        {"where": "chunk_x=1"},
        {"agg": "p50"},
        {"every": "15m"},
        {"every": "hour", "tz": "Asia/Kolkata"},
        {"since": OLD + 60},
        {"until": OLD + 60},
    ]:
        with pytest.raises(Unanswerable, match=r"expired.*ask since 2024-05-01T11:00:00Z"):
            history.rows("k", **options)
    assert history.rows("k", by="chunk_x", since="2024-05-01T11:00:00Z") == [(1, 1)]
    assert history.value("k", since="31d", now=OLD + 60 + 31 * DAY) == 3


def test_rollups_expire_separately(history):
    for time in (OLD, NOW - 10 * DAY, NOW - DAY):
        history.add(event("k", time), event("o", time, [1], "observe"), event("other", time))
    history.roll_up({"keys": ["k", "o"], "raw": "7d", "rollups": "20d"}, now=NOW)
    assert (history.value("k"), history.value("o", agg="count"), history.value("other")) == (2, 2, 3)
    for table in ("archive", "archive_sketches", "hourly_labels", "daily_uuids", "daily_sketches"):
        oldest = history.store.fetch(f"SELECT MIN(unix_time) FROM spy_{table} WHERE stat_key <> 'other'")
        assert oldest > [(NOW - 11 * DAY,)], table


@pytest.mark.parametrize("limits", [{"rollups": "7d"}, {"raw": "8d", "rollups": "7d"}])
def test_rollups_may_not_expire_before_raw_rows(limits):
    with pytest.raises(ConfigError, match='"raw"'):
        RetentionRule(keys=["*"], **limits)


@pytest.fixture(scope="module")
def logging_server(flavour):
    with MysqlServer(flavour, ["--log-bin=log", "--server-id=1", "--binlog-format=STATEMENT"]) as server:
        yield server


@pytest.mark.parametrize("charset", ["utf8mb4 COLLATE utf8mb4_bin", "latin1"])
def test_a_server_that_logs_statements_gets_rollups_and_retention_too(logging_server, charset):
    store = logging_server.new_store()
    assert store.fetch("SELECT @@log_bin, @@binlog_format") == [(1, "STATEMENT")]
    store.fetch(CIVSPY_TABLE.format(charset=charset))
    with History(store) as history, logging_server.connect(store.name) as writer:
        for time in (OLD, OLD + 1, NOW - DAY):
            history.add(event("k", time, 0.1 + 0.2, label="é", uuid="u"), event("o", time, [5], "observe"))
        writer.begin()
        writer.query("INSERT INTO spy_stats (stat_time, stat_key) VALUES ('2024-05-31 12:00:01', 'open')")
        assert history.roll_up(now=NOW).hours_built == 2
        writer.rollback()
        assert history.roll_up(WEEK, now=NOW).rows_expired == 16
        assert history.tables_read("k", by="label") == {"spy_daily_labels"}
        assert history.rows("k", by="label", agg="last") == [("é", 0.1 + 0.2)]
        assert history.rows("k", by="uuid", agg="count") == [("u", 3)]
        assert history.value("o", agg="sum") == 15


def test_a_failed_pass_lets_another_agent_take_over_at_once(history):
    history.add(event("k", OLD))
    history.store.fetch("ALTER TABLE spy_hourly_uuids RENAME TO elsewhere")
    assert history.run(claim(history.database))
    assert not history.run(claim(history.database))
    with pytest.raises(DatabaseError):
        history.roll_up(now=NOW)
    assert history.run(claim(history.database))


def test_an_agent_that_could_not_give_up_its_lease_carries_on_without_waiting_for_it(history, start_agent):
    store = history.store
    history.add(event("k", OLD))
    store.fetch("ALTER TABLE spy_hourly_uuids RENAME TO elsewhere")
    released = "OLD.busy_until > 0 AND NEW.busy_until = 0"
    refuse = {
        "sqlite": f"WHEN {released} BEGIN SELECT RAISE(FAIL, 'down'); END",
        "mysql": f"IF {released} THEN SIGNAL SQLSTATE '45000'; END IF",
    }
    store.fetch(f"CREATE TRIGGER outage BEFORE UPDATE ON spy_upkeep FOR EACH ROW {refuse[store.dialect]}")
    agent = start_agent(store.sink, '[rollups]\ninterval = "1s"')
    wait_for(lambda: "rollups failed" in agent.log)
    store.fetch("ALTER TABLE elsewhere RENAME TO spy_hourly_uuids")
    wait_for(lambda: store.fetch("SELECT value_sum FROM spy_daily_uuids") == [(1,)])


def test_another_writers_row_counts_at_once_however_late(history):
    insert(history.store, "2024-05-01 10:00:00", 1)
    history.roll_up(now=NOW)
    insert(history.store, "2024-05-01 10:30:00", 2)
    insert(history.store, "2024-04-01 10:30:00", 4)
    assert history.value("theirs") == 7


@pytest.mark.parametrize("rolled_up_before", [True, False])
def test_another_writers_row_counts_though_its_transaction_spans_a_pass(mysql, rolled_up_before):
    with History(mysql) as history, mysql.server.connect(mysql.name) as writer:
        history.roll_up(now=NOW if rolled_up_before else OLD)
        writer.begin()
        writer.query("INSERT INTO spy_stats (stat_time, stat_key, numeric_value) VALUES ('2024-05-01', 'theirs', 1)")
        insert(mysql, "2024-05-02 10:00:00", 2)
        history.roll_up(now=NOW)
        writer.commit()
        assert history.value("theirs") == 3
        history.roll_up(now=NOW)
        assert (history.value("theirs"), history.tables_read("theirs")) == (3, {"spy_daily_labels"})


def test_text_that_differs_in_trailing_spaces_groups_as_in_plain_sql(history):
    for name, value in [("a", 2), ("a ", 3), ("b", 4), ("c ", 1)]:
        history.add(*(event("k", OLD + days * DAY, value, label=name, uuid=name) for days in (0, 1)))
    plain = history.store.fetch("SELECT MIN(uuid), SUM(numeric_value) FROM spy_stats GROUP BY uuid ORDER BY 2 DESC")
    for now in (OLD, OLD + DAY, NOW):
        history.roll_up(now=now)
        for by in ("label", "uuid"):
            assert [value for _, value in history.rows("k", by=by)] == [value for _, value in plain]
            assert history.rows("k", by=by)[-1] == ("c ", 2)
            assert [row[-1] for row in history.rows("k", by=by, every="day", top=1)] == [plain[0][1] / 2] * 2
