"""The rules by which a verb's arguments become a row."""

import json
import uuid
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from spystats.sdk import Collector
from spystats.sdk.errors import explain
from spystats.sdk.testing import Bench

NOON = 1_800_000_000 // 86_400 * 86_400 + 43_200


def row_for(settings=None, aliases=None, key="k", **where):
    bench = Bench(Collector(**settings or {}), server="host", aliases=aliases)
    bench.out.count(key, **where)
    [row] = bench.rows()
    return row


def values(bench):
    return [(row.stat_time.timestamp() - NOON, row.stat_key, row.numeric_value) for row in bench.rows()]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, {"server": "host", "world": None, "chunk_x": None, "uuid": None, "string_value": None}),
        ({"world": "", "uuid": "", "label": ""}, {"world": None, "uuid": None, "string_value": None}),
        ({"label": "stone", "chunk_x": 0}, {"string_value": "stone", "chunk_x": 0}),
        ({"label": "{odd"}, {"string_value": '{"label":"{odd"}'}),
        ({"tags": {"status": 200, "route": "/a"}}, {"string_value": '{"route":"/a","status":"200"}'}),
        ({"label": "x", "tags": {"ok": True, "gone": None}}, {"string_value": '{"label":"x","ok":"true"}'}),
        ({"label": "x", "tags": {"label": "y"}}, {"string_value": '{"label":"x","label_":"y"}'}),
        ({"tags": {"server": "b", "chunk_z": "-7"}}, {"server": "b", "chunk_z": -7, "string_value": None}),
        ({"tags": {"chunk_x": "east"}}, {"chunk_x": None, "string_value": '{"chunk_x":"east"}'}),
        ({"tags": {"chunk_x": 2**31}}, {"chunk_x": None, "string_value": '{"chunk_x":"2147483648"}'}),
        ({"tags": {"world": ""}}, {"world": None, "string_value": '{"world":""}'}),
        ({"world": "a", "tags": {"world": "b"}}, {"world": "a", "string_value": '{"world":"b"}'}),
        ({"tags": {"user": "bo", "player": "ann"}}, {"uuid": "ann", "string_value": '{"user":"bo"}'}),
        ({"tags": {"block": "dirt"}}, {"string_value": "dirt"}),
        ({"uuid": uuid.UUID(int=1)}, {"uuid": "00000000-0000-0000-0000-000000000001"}),
    ],
)
def test_dimensions_labels_and_tags(where, expected):
    row = row_for(aliases={"uuid": ["player", "user"], "label": ["block"]}, **where)
    assert expected.items() <= row._asdict().items()


def test_a_collectors_defaults():
    row = row_for({"prefix": "app", "server": "", "world": "eu", "tags": {"env": "prod", "v": 1}}, tags={"v": 2})
    assert (row.stat_key, row.server, row.world) == ("app.k", None, "eu")
    assert json.loads(row.string_value) == {"env": "prod", "v": "2"}


def test_equal_looking_tags_of_different_types_stay_apart():
    bench = Bench()
    for value in (1, True, 1.0, "1"):
        bench.out.count("k", tags={"v": value})
    assert {row.string_value: row.numeric_value for row in bench.rows()} == {'{"v":"1"}': 3, '{"v":"true"}': 1}


def test_long_keys_and_dimensions_are_shortened_without_merging():
    one, other = (row_for(key="k" * 80 + end, world="w" * 200 + end, uuid="u" * 40 + end) for end in "ab")
    assert (len(one.stat_key), len(one.world), len(one.uuid)) == (64, 100, 36)
    assert all(getattr(one, name) != getattr(other, name) for name in ("stat_key", "world", "uuid"))


def test_keys_that_end_like_ours_are_escaped_without_merging():
    keys = ["a:count", "a:count_", "a:p95", "a:gauge", "a:counts"]
    assert [row_for(key=key).stat_key for key in keys] == ["a:count_", "a:count__", "a:p95_", "a:gauge_", "a:counts"]


def test_counts_are_stamped_at_their_windows_start_and_gauges_and_records_at_their_own_time():
    bench = Bench(window=60)
    for offset in (61, 5, 59.9):
        bench.out.count("c", time=NOON + offset)
        bench.out.gauge("g", offset, time=NOON + offset)
    for _ in range(2):
        bench.out.record("r", time=datetime.fromtimestamp(NOON + 7, timezone(timedelta(hours=9))))
    expected = [(0, "c", 2), (59, "g", 59.9), (7, "r", None), (7, "r", None), (60, "c", 1), (61, "g", 61)]
    assert values(bench) == expected


def test_a_gauge_is_not_repeated_but_a_change_builds_on_it():
    bench = Bench(window=60)
    bench.out.gauge("g", 10, time=NOON)
    assert values(bench) == [(0, "g", 10)]
    assert values(bench) == []
    bench.out.gauge("g", -3, delta=True, time=NOON + 600)
    assert values(bench) == [(600, "g", 7)]


def test_a_total_counts_increases_and_neither_its_first_reading_nor_a_reset():
    bench = Bench(window=60)
    for minute, reading in enumerate([1000, 1030, 999, 1006, 1006]):
        bench.out.total("t", reading, time=NOON + 60 * minute)
    assert values(bench) == [(60, "t", 30), (180, "t", 7), (240, "t", 0)]


def test_a_member_is_the_same_as_text_bytes_or_number():
    bench = Bench()
    for member in (42, "42", b"42", 42.0, "43"):
        bench.out.distinct("d", member)
    assert [row.numeric_value for row in bench.rows()] == [2]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"value": float("nan")}, "finite"),
        ({"value": 1e308}, "finite and within"),
        ({"value": 10**5000}, "finite and within"),
        ({"value": "3"}, "must be a number"),
        ({"time": 1_800_000_000_000}, "milliseconds"),
        ({"time": datetime(2040, 1, 1, tzinfo=UTC)}, "outside 1970-01-02 to 2038-01-19"),
        ({"time": 0}, "outside"),
        ({"label": "é" * 40_000}, "more than 65535 bytes"),
        ({"label": "\ud800"}, "not valid Unicode"),
        ({"world": "\ud800" * 200}, "not valid Unicode"),
        ({"chunk_x": 1.5}, "whole number"),
        ({"tags": ["a:b"]}, "tags must map"),
        ({"tags": {"a": []}}, "text or a number"),
        ({"key": " "}, "empty"),
        ({"key": "a\nb"}, "control character"),
        ({"key": "k" * 2000}, "longer than 1024"),
        ({"key": None}, "must be text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_stored_is_rejected_and_costs_nothing_else(arguments, reason):
    bench = Bench()
    bench.out.count("k", Decimal("1.5"))
    bench.out.count(**{"key": "k", **arguments})
    assert bench.out.intake.rejected == 1
    assert reason in bench.out.intake.last_rejection
    assert [row.numeric_value for row in bench.rows(allow_rejected=True)] == [1.5]


def test_a_recorder_that_is_not_drained_drops_at_its_bound_and_counts_that():
    bench = Bench()
    for number in range(1500):
        bench.out.record("big", label=f"{number:060000}")
    dropped = bench.out.intake.dropped["buffer_full"]
    assert (bench.out.crowded, dropped > 0) == (True, True)
    assert len(bench.rows()) == 1500 - dropped


@pytest.mark.parametrize("verb", ["count", "gauge", "observe", "distinct", "total", "record"])
def test_a_dimension_given_as_a_keyword_is_pointed_to_the_tags(verb):
    with pytest.raises(TypeError) as raised:
        getattr(Bench().out, verb)("k", 1, region="eu")
    assert explain(raised.value).endswith("a dimension of your own goes in tags={'region': …}")
