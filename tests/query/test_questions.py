import random

import pytest

from spystats.db.erase import erase
from spystats.query import Filter, QueryError, Unanswerable, UnknownKey, list_keys, merging
from support.history import DAY, at, event

T = "2024-05-01T10:00"
AWKWARD = ["it's", 'say "hi"', "back\\slash", "end\\", "100%", "100x", "a_b", "axb", "a.b", "$[0]", "%s", "é😀", "a|b"]
AWKWARD += ["'); DROP TABLE spy_stats; --", "a,b", "2*3", "[a]?"]


@pytest.fixture(params=["raw", "rolled up"])
def settle(request, history):
    return history.roll_up if request.param == "rolled up" else lambda: None


def test_keys_labels_and_tag_names_stay_data(history, settle):
    for number, text in enumerate(AWKWARD, 1):
        history.add(
            event(text, T, number),
            event("labelled", T, number, label=text),
            event("tagged", T, number, **{text: text}),
            event("timed", T, [number], "observe", **{text: text}),
        )
    settle()
    assert dict(history.rows("labelled", by="label")) == {text: number for number, text in enumerate(AWKWARD, 1)}
    for number, text in enumerate(AWKWARD, 1):
        assert history.rows(text, by="key") == [(text, number)]
        assert history.value("labelled", where={"label": text}) == number
        assert history.rows("tagged", by=[text], where={text: text}) == [(text, number)]
        assert history.rows("timed", by=[text], where={text: text}, agg="p50") == [(text, number)]
        if "*" not in text:
            assert history.value("labelled", where=Filter("label", patterns=(f"{text}*",))) == number
    assert history.rows("a_*", by="key") == [("a_b", 7)]


def test_labels_that_differ_only_far_in_stay_apart(history, settle):
    long = "x" * 3000
    history.add(*(event("k", T, n, label=f"{long}{n % 2}", uuid=f"u{n}") for n in (1, 2, 3)))
    history.add(*(event("t", T, n, note=f"{long}{n % 2}", uuid=f"u{n}") for n in (1, 2, 3)))
    settle()
    for key, name in (("k", "label"), ("t", "note")):
        assert history.rows(key, by=name) == [(f"{long}1", 4), (f"{long}0", 2)]
        assert history.value(key, agg=f"distinct:{name}") == 2


def test_filters_take_lists_patterns_nulls_and_negation(history):
    worlds = {"nether": 1, "end": 2, "end_2": 4, "a,b": 8}
    history.add(event("k", T, 16), event("k", T, 32, bare=""), *(event("k", T, n, world=w) for w, n in worlds.items()))
    sums = {"world=nether,end": 3, "world=end*": 6, "world=null": 48, "world!=end*": 9, "world!=null,end": 13}
    sums |= {"world=a,b": 8, "bare=": 32, "bare!=null": 32, '{"name":"world","values":["end"],"negate":true}': 61}
    assert {where: history.value("k", where=where) for where in sums} == sums


def test_long_keys_and_values_are_asked_for_in_full(history, settle):
    key, player = "k" * 200, "p" * 50
    history.add(event(key, T, [1, 2, 6], "observe", uuid=player))
    settle()
    history.add(event(key, T, 5), event(key, T, [7], "observe"))
    settle()
    assert history.rows(key, by="key", where={"uuid": player}) == [(key, 3)]
    assert history.value(key, agg="p100") == pytest.approx(7, rel=0.01)
    assert history.rows(key, by="key", kind="count") == [(key, 5)]


def test_each_kind_has_its_own_default_and_kinds_do_not_mix(history, settle):
    for time, value in ((T, 2), ("2024-05-02", 4)):
        history.add(event("a.count", time, value), event("a.gauge", time, value, "gauge"))
        history.add(event("a.time", time, [value] * value, "observe"), event("a.set", time, [1, value], "distinct"))
    settle()
    assert dict(history.rows("a.*", by="key")) == {"a.count": 6, "a.gauge": 3, "a.time": 20 / 6, "a.set": 3}
    assert history.value("a.time:count") == 6
    assert history.value("a.time:max") == 4
    assert history.value("a.gauge", agg="last_time") == at("2024-05-02")
    for key, options in [("a.*", {}), ("a.count", {"agg": "distinct"}), ("a.time", {"agg": "last"})]:
        with pytest.raises(Unanswerable):
            history.rows(key, **options)


def test_last_keeps_every_digit(history, settle):
    values = [0.1 + 0.2, -1.2345678901234567e-100, 1e100, 123456789012345680.0, 1.2345678901234567e-14]
    history.add(*(event("k", T, value, "gauge", label=f"v{n}") for n, value in enumerate(values)))
    settle()
    assert sorted(value for _, value in history.rows("k", by="label", agg="last")) == sorted(values)


def test_percentiles_and_members_merge_across_pages(history, settle, monkeypatch):
    monkeypatch.setattr(merging, "_PAGE_ROWS", 7)
    chance = random.Random(1)
    windows = [[chance.lognormvariate(n % 5, 2) for _ in range(50)] for n in range(60)]
    history.add(*(event("o", at(T) + n * 300, values, "observe") for n, values in enumerate(windows)))
    history.add(*(event("d", at(T) + n * DAY // 2, range(n * 3000, n * 3000 + 6000), "distinct") for n in range(4)))
    settle()
    ordered = sorted(value for values in windows for value in values)
    for agg, rank in (("p0", 1), ("p50", 1500), ("p99.9", 2997)):
        assert history.value("o", agg=agg) == pytest.approx(ordered[rank - 1], rel=0.01)
    assert history.value("d") == 15_000


def test_top_is_per_period_unless_overall_and_fill_completes_the_series(history, settle):
    history.add(event("k", "2024-05-01", 5, uuid="a"), event("k", "2024-05-01", 1, uuid="b"))
    history.add(event("k", "2024-05-03", 9, uuid="b"), event("g", "2024-05-03", 1, "gauge"))
    settle()
    days = [f"2024-05-0{day}T00:00:00+00:00" for day in (1, 2, 3, 4)]
    series = {"every": "day", "since": "2024-05-01", "until": "2024-05-05"}
    assert history.rows("k", by="uuid", top=1, **series) == [(days[0], "a", 5), (days[2], "b", 9)]
    overall = history.rows("k", by="uuid", top=1, overall=True, fill=True, **series)
    assert overall == list(zip(days, "bbbb", [1, 0, 9, 0], strict=True))
    assert history.rows("g", fill=True, **series) == list(zip(days, [None, None, 1, None], strict=True))


def test_distributions_count_members_or_values(history, settle):
    history.add(*(event("k", T, n, "record", uuid=who) for who, n in zip("aabcd", [1, 2, 3, 0.3, -4], strict=True)))
    history.add(event("o", T, [1.5, 2.5, 25], "observe"))
    settle()
    assert history.rows("k", distribution="uuid") == [(-4, 1), (0.3, 1), (3, 2)]
    assert history.rows("k", distribution="uuid", bin=0.1) == [(-4, 1), (0.3, 1), (3, 2)]
    assert history.rows("k", distribution="value", bin=3) == [(-6, 1), (0, 3), (3, 1)]
    assert history.rows("o", distribution="value", bin=10) == [(0, 2), (20, 1)]


def test_a_bad_question_is_refused_with_its_cause(history):
    history.add(event("block.break", T, world="end", service="a"))
    assert history.rows("block.break", by="uuid", where="service=b") == []
    with pytest.raises(UnknownKey, match=r"did you mean 'block\.break'"):
        history.rows("block.braek")
    assert history.rows("block.braek", by="uuid", missing_ok=True) == []
    for options, cause in [
        ({"by": "wrold"}, 'did you mean "world"'),
        ({"where": "wrold=end"}, 'did you mean "world"'),
        ({"agg": "p101"}, "unknown agg"),
        ({"agg": "median"}, 'did you mean "p50"'),
        ({"every": "fortnight"}, "every: expected"),
        ({"tz": "Europe/Berln"}, "Europe/Berlin"),
        ({"tz": "../etc"}, "unknown time zone"),
        ({"top": 0, "by": "uuid"}, "top: expected"),
        ({"top": 10**30, "by": "uuid"}, "top: expected"),
        ({"top": 3}, "top needs by"),
        ({"by": "value"}, "tag:value"),
        ({"where": "chunk_x=east"}, "whole number"),
        ({"where": "world"}, "NAME=VALUE"),
        ({"where": "chunk_x>3"}, "NAME=VALUE"),
        ({"where": "chunk_x>=3"}, "NAME=VALUE"),
        ({"since": "1d", "until": "2d"}, "is after"),
        ({"every": "1s", "fill": True, "since": 0}, "over 500,000 rows"),
        ({"sinse": "1d"}, 'did you mean "since"'),
    ]:
        with pytest.raises(QueryError, match=cause):
            history.rows("block.break", **options)


def test_keys_are_listed_with_other_writers_and_their_dimensions(history, settle):
    history.add(*(event("busy", at(T) + n, uuid="u", label="x", route="/", value_="v") for n in range(3)))
    history.add(event("old", "2024-01-01", [1], "observe"))
    history.store.fetch("INSERT INTO spy_stats (stat_time, stat_key) VALUES ('2024-04-30 23:00:00', 'theirs')")
    settle()
    keys = history.run(list_keys(history.database, order="busiest"))
    assert [(key.key, key.kind, key.recent_rows, str(key.last_day)) for key in keys] == [
        ("busy", "count", 3, "2024-05-01"),
        ("theirs", None, 1, "2024-04-30"),
        ("old", "observe", 0, "2024-01-01"),
    ]
    assert [key.key for key in history.run(list_keys(history.database, "EIR"))] == ["theirs"]
    [busy] = history.run(list_keys(history.database, key="busy"))
    assert (busy.dimensions, busy.tags) == (["uuid", "label"], ["route", "value_"])


def test_erasing_a_thing_reaches_raw_rows_sketches_rollups_and_the_archive(history):
    for thing, value in (("gone", 1), ("kept", 2)):
        for time in ("2024-04-01", T):
            history.add(event("t.n", time, value, thing=thing), event("t.o", time, [value], "observe", thing=thing))
    history.add(event("other", T, thing="gone"))
    history.roll_up({"keys": ["*"], "raw": "7d"}, now=at("2024-05-03"))
    history.run(history.database.transact(lambda session: erase(session, ["t.*"], "thing", ["gone"])))
    for table in ("stats", "sketches", "archive", "archive_sketches", "daily_labels", "hourly_sketches"):
        left = history.store.fetch(f"SELECT DISTINCT string_value FROM spy_{table} WHERE stat_key <> 'other'")
        assert left == [('{"thing":"kept"}',)], table
    for _ in range(2):
        assert history.rows("t.n", by="uuid") == [(None, 4)]
        assert history.value("t.o", agg="p0") == 2
        assert history.value("other") == 1
        history.roll_up()


@pytest.mark.parametrize("order", ["name", "busiest"])
def test_a_short_list_of_keys_is_the_start_of_the_whole_one(history, order):
    for number, key in enumerate(["a", "c", "b"], 1):
        history.add(*[event(key, "2024-05-09T10:00")] * number)
    history.add(event("old", "2024-05-01T10:00"), event("timed", "2024-05-08T10:00", [1], "observe"))
    history.store.fetch("INSERT INTO spy_stats (stat_time, stat_key) VALUES ('2024-05-01 10:00:00', 'another')")
    history.roll_up()
    whole = history.run(list_keys(history.database, order=order))
    assert " ".join(key.key for key in whole) == {"name": "a another b c old timed"}.get(
        order, "b c a timed another old"
    )
    for limit in range(1, 8):
        assert history.run(list_keys(history.database, order=order, limit=limit)) == whole[:limit]
