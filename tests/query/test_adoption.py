"""A `spy_stats` that CivSpy made and still writes to."""

import json

import pytest

from spystats.agent.cli import main
from spystats.sdk import Refused
from support.history import CIVSPY_TABLE, History, at, event

T = "2024-05-01 10:00:00"


def civspy_writes(store, *labels, key="block.break"):
    for label in labels:
        columns = "stat_time, stat_key, uuid, numeric_value, string_value"
        store.fetch(f"INSERT INTO spy_stats ({columns}) VALUES (%s, %s, 'u', 1, %s)", [T, key, label])


def definition(store):
    return store.fetch("SHOW CREATE TABLE spy_stats")[0][1].partition(") ENGINE")[0]


@pytest.fixture(params=["latin1", "utf8mb3"])
def adopted(mysql, request):
    mysql.fetch(CIVSPY_TABLE.format(charset=request.param))
    civspy_writes(mysql, "Stone", "stone", "café")
    return mysql


def test_it_can_be_queried_before_anything_is_created(adopted, capsys):
    assert main(["query", "block.*", "--db", adopted.url, "--every", "day", "--format", "json"]) == 0
    assert json.loads(capsys.readouterr().out) == [{"time": "2024-05-01T00:00:00+00:00", "value": 3}]
    assert adopted.fetch("SHOW TABLES") == [("spy_stats",)]


def test_writing_rolling_up_and_querying_leave_it_unaltered_and_group_as_it_does(adopted):
    before = definition(adopted)
    with History(adopted) as history:
        history.add(event("block.break", T, label="STONE", tool="é"), event("é", T, [1], "observe", label="a"))
        history.add(event("é", T, [3], "observe", label="A"), event("d", T, "ab", "distinct"))
        for rules in ([], [], [{"keys": ["*"], "raw": "1d"}], []):
            assert [(label.lower(), n) for label, n in history.rows("block.break", by="label")] == [
                ("stone", 3),
                ("café", 1),
            ]
            assert history.value("block.break", where="label=café,😀") == 1
            assert history.value("block.break", where="tool!=😀,😀*") == 1
            assert history.value("block.break", where="tool=é") == 1
            assert [value for _, value in history.rows("é", by="label", agg="p0")] == [pytest.approx(1, rel=0.01)]
            assert history.value("d") == 2
            assert history.rows("😀", by="label", missing_ok=True) == []
            history.roll_up(*rules)
    assert definition(adopted) == before


def test_retention_spares_a_key_that_differs_only_in_case(adopted):
    with History(adopted) as history:
        history.add(event("debug", T), event("Debug", T))
        history.roll_up({"keys": ["debug"], "raw": "1d"}, now=at("2024-06-01"))
    assert {row["stat_key"] for row in adopted.rows()} == {"block.break", "Debug"}


def test_migrate_adds_the_index_and_converts_only_when_told_to(adopted, capsys):
    before = definition(adopted)
    assert main(["migrate", "--db", adopted.url, "--dry-run", "--convert-charset"]) == 0
    assert "LOCK=NONE" in capsys.readouterr().out
    assert (definition(adopted), adopted.fetch("SHOW TABLES")) == (before, [("spy_stats",)])

    assert main(["migrate", "--db", adopted.url]) == 0
    assert "idx_spy_stats_key_time" in definition(adopted)
    with History(adopted) as history:
        history.roll_up()
        with pytest.raises(Refused, match="migrate --convert-charset"):
            history.add(event("block.break", T, label="😀"))

        assert main(["migrate", "--db", adopted.url, "--convert-charset"]) == 0
        assert history.rows("block.break", by="label") == [("Stone", 1), ("café", 1), ("stone", 1)]
        history.add(event("block.break", T, 5, label="😀"))
        history.roll_up()
        assert history.rows("block.break", by="label", top=1) == [("😀", 5)]
    capsys.readouterr()
    assert main(["migrate", "--db", adopted.url, "--convert-charset"]) == 0
    assert capsys.readouterr().out.count("\n") == 1
