import asyncio
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from spystats.client import Cache, CacheReduce, QueryError
from support.clients import start_application

DAY = (date(2024, 3, 1), date(2024, 3, 2))


def at(*parts):
    return datetime(*parts, tzinfo=UTC)


@pytest.fixture
def Hours():
    """Each bucket's value is its length in hours."""

    class Hours(CacheReduce):
        computed, preloaded = [], []

        def __init__(self, factor=1):
            self.factor = factor

        def preload(self, span):
            self.preloaded.append(span)

        def value(self, span):
            self.computed.append(span.start)
            return (span.end.timestamp() - span.start.timestamp()) / 3600 * self.factor

    return Hours


@pytest.fixture
def now(monkeypatch):
    now = [at(2024, 3, 1, 2, 30).timestamp()]
    monkeypatch.setattr("spystats.client.cache_reduce.time", type("Clock", (), {"time": lambda: now[0]}))
    return now


def test_closed_buckets_are_computed_once_and_the_current_one_always(Hours, now):
    assert Hours().all(DAY[0]) == Hours().all(DAY[0]) == 3
    now[0] += 3600
    assert Hours().all(DAY[0]) == Hours().all(DAY[0]) == 4
    assert [start.hour for start in Hours.computed] == [0, 1, 2, 2, 2, 3, 3]
    assert [(start.hour, end.hour) for start, end in Hours.preloaded] == [(0, 3), (2, 3), (2, 4), (3, 4)]
    Hours().all(DAY[0], at(2024, 3, 1, 3))
    assert len(Hours.preloaded) == 4


def test_a_bucket_that_closes_while_it_is_computed_is_not_kept(now):
    class Slow(CacheReduce):
        def value(self, span):
            now[0] += 3600
            return now[0]

    hour = (at(2024, 3, 1, 2), at(2024, 3, 1, 3))
    first, second, third = (Slow().all(*hour) for _ in range(3))
    assert first < second == third


def test_a_bucket_may_stay_open_for_late_data(Hours, now):
    Hours.settle = "45m"
    for _ in range(2):
        Hours().all(DAY[0])
    assert [start.hour for start in Hours.computed] == [0, 1, 2, 1, 2]


def test_data_that_comes_a_window_late_is_not_cached_away(now):
    events = []

    class Signups(CacheReduce):
        def value(self, span):
            return len(events)

    hour = (at(2024, 3, 1, 1), at(2024, 3, 1, 2))
    now[0] = hour[1].timestamp() + 61
    assert Signups().all(*hour) == 0
    events.append("late")
    assert Signups().all(*hour) == 1


def test_periods_are_true_to_the_calendar(Hours):
    Hours.tz, berlin = "Europe/Berlin", ZoneInfo("Europe/Berlin")
    assert list(Hours().by_day(date(2024, 3, 30), date(2024, 4, 2)).values()) == [24, 23, 24]
    assert len(Hours().by_hour(date(2024, 10, 27), date(2024, 10, 28))) == 25
    assert Hours().by_week(date(2024, 3, 2), date(2024, 3, 5)) == {
        datetime(2024, 2, 26, tzinfo=berlin): 48,
        datetime(2024, 3, 4, tzinfo=berlin): 24,
    }
    Hours.bucket = "day"
    assert list(Hours().by_month(date(2024, 1, 1), date(2024, 4, 1)).values()) == [744, 696, 743]
    assert list(Hours().by_year(date(2023, 1, 1), date(2025, 1, 1)).values()) == [8760, 8784]
    with pytest.raises(QueryError, match="do not fit"):
        Hours().by_hour(*DAY)


def test_a_range_covers_whole_buckets_of_any_size(Hours):
    ragged = (at(2024, 3, 1, 0, 20), at(2024, 3, 1, 1, 10))
    assert Hours().all(*ragged) == 2
    Hours.bucket = "15m"
    assert Hours().all(*ragged) == 1
    assert Hours().all(*reversed(ragged)) == 0
    with pytest.raises(QueryError, match="more than"):
        Hours().all(0, date(2100, 1, 1))


def test_arguments_keep_values_apart_without_a_key(Hours):
    assert [Hours(factor).all(*DAY) for factor in (1, 2, 1)] == [24, 48, 24]
    assert len(Hours.computed) == 48
    with pytest.raises(TypeError, match=r"Hours needs a key\(\)"):
        Hours(object()).all(*DAY)


def test_a_value_comes_back_from_a_file_as_it_was(tmp_path):
    given = [None, True, 2**80, 0.1, "é\ud800", b"\0", (1, [2]), {1: {"dict": 2}}, {3}, frozenset("ab"), Counter("aab")]
    given += [Decimal("1.10"), at(2024, 1, 1), date(2024, 1, 1), timedelta(1, 2, 3), UUID(int=5)]

    class Echo(CacheReduce):
        bucket = "day"
        reduce = list

        def value(self, span):
            return given

    expected = [list(given)]
    for _ in range(2):
        Echo.cache = Cache(tmp_path / "cache.db")
        found = Echo().all(*DAY)
        assert (found, list(map(type, found[0]))) == (expected, list(map(type, expected[0])))
        given[:] = [object()]
    with pytest.raises(TypeError, match="object is not plain data"):
        Echo().all(*DAY, recache=True)


def test_workers_share_a_file(tmp_path):
    source = f"""
        class Pids(CacheReduce):
            cache = Cache({str(tmp_path / "cache.db")!r})
            reduce = set

            def value(self, span):
                return os.getpid()

        print(os.getpid() in Pids().all(1.7e9, 1.701e9))
    """
    first = [worker.communicate() for worker in [start_application(source) for _ in range(3)]]
    assert ("True\n", "") in first
    assert {errors for _, errors in first} == {""}
    assert start_application(source).communicate() == ("False\n", "")


def test_a_broken_or_full_cache_costs_only_time(Hours, tmp_path, caplog):
    path = tmp_path / "cache.db"
    Hours.cache = Cache(path, max_buckets=20)
    Hours().all(*DAY)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("""UPDATE spy_cache SET value = '{"pickle": "x"}' WHERE id = 24""")
    assert (Hours().all(*DAY), len(Hours.computed)) == (24, 24 + 4 + 1)

    (tmp_path / "notes.txt").write_text("not a database" * 100)
    Hours.cache = Cache(tmp_path / "notes.txt")
    assert Hours().all(*DAY) == 24
    assert "computing without the cache" in caplog.text
    assert (tmp_path / "notes.txt").read_text() == "not a database" * 100


def test_an_async_value_runs_on_the_callers_loop():
    class Loops(CacheReduce):
        reduce = set

        async def value(self, span):
            return id(asyncio.get_running_loop())

    async def main():
        assert await Loops().aby_day(*DAY) == {at(2024, 3, 1): {id(asyncio.get_running_loop())}}

    asyncio.run(main())
    with pytest.raises(TypeError, match="async form"):
        Loops().all(*DAY, recache=True)
