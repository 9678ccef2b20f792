import random
import subprocess
import sys
from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from spystats.query import Calendar, Filter, Query, QueryError
from spystats.query.times import instant
from support.history import DAY, HOUR, at

ODD_CHANGES = {
    "Europe/Berlin": ["2024-03-31", "2024-10-27"],
    "America/Sao_Paulo": ["2017-10-15", "2018-02-18"],  # a day without a midnight
    "America/Havana": ["2024-03-10", "2024-11-03"],  # a day with two
    "Australia/Lord_Howe": ["2024-04-07", "2024-10-06"],  # by half an hour
    "Pacific/Apia": ["2011-12-30"],  # a day that never was
    "Asia/Kathmandu": ["1986-01-01"],
    "Antarctica/Troll": ["2024-03-31", "2024-10-27"],  # by two hours
}


@pytest.mark.parametrize("tz", ODD_CHANGES)
def test_days_are_the_zones_dates_across_clock_changes(tz):
    for change in map(at, ODD_CHANGES[tz]):
        firsts = {}
        for time in range(change - 5 * DAY, change + 5 * DAY, 900):
            firsts.setdefault(datetime.fromtimestamp(time, ZoneInfo(tz)).date(), time)
        edges = list(firsts.values())[1:]
        assert list(Calendar("day", tz).buckets(edges[0], edges[-1])) == list(pairwise(edges))


@pytest.mark.parametrize("every", ["7m", "15m", "hour", "90m", "6h", "2d", "week", "month", "year"])
def test_buckets_tile_time_and_agree_with_each_instants_own(every):
    chance = random.Random(every)
    for tz, changes in ODD_CHANGES.items():
        calendar = Calendar(every, tz)
        for change in map(at, changes):
            buckets = list(calendar.buckets(change - 2 * DAY, change + 2 * DAY))
            assert all(earlier[1] == later[0] for earlier, later in pairwise(buckets))
            for start, stop in buckets:
                for time in (start, stop - 1, chance.randrange(start, stop)):
                    assert calendar.bounds(time) == (start, stop), tz


def test_a_repeated_hour_is_two_buckets():
    calendar = Calendar("hour", "Europe/Berlin")
    buckets = calendar.buckets(at("2024-10-27T00:00"), at("2024-10-27T02:00"))
    assert [calendar.local(start).isoformat()[11:] for start, _ in buckets] == ["02:00:00+02:00", "02:00:00+01:00"]


@pytest.mark.parametrize(
    ("every", "week_start", "start", "stop"),
    [
        ("week", "monday", "2024-02-26", "2024-03-04"),
        ("week", "Sunday", "2024-02-25", "2024-03-03"),
        ("month", "monday", "2024-02-01", "2024-03-01"),
        ("quarter", "monday", "2024-01-01", "2024-04-01"),
    ],
)
def test_long_periods_follow_the_calendar(every, week_start, start, stop):
    assert Calendar(every, "UTC", week_start).bounds(at("2024-02-29T12:00")) == (at(start), at(stop))


def test_decades_of_seconds_take_few_runs():
    assert len(Calendar("second", "Europe/Berlin").runs(0, 2**31)) == 1


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("7d", "2024-07-03T12:00"),
        ("-1h30m", "2024-07-10T10:30"),
        ("today", "2024-07-09T22:00"),
        ("yesterday", "2024-07-08T22:00"),
        ("2024-01-02", "2024-01-01T23:00"),
        ("20240102", "2024-01-01T23:00"),
        ("2024-01-02 03:04", "2024-01-02T02:04"),
        ("2024-01-02T03:04:05Z", "2024-01-02T03:04:05"),
        ("2024-01-02T03:04:05 05:00", "2024-01-01T22:04:05"),
        ("1704164645.5", "2024-01-02T03:04:06"),
    ],
)
def test_times_are_read_as_people_write_them(written, utc):
    assert instant(written, at("2024-07-10") + 12 * HOUR, ZoneInfo("Europe/Berlin")) == at(utc)


@pytest.mark.parametrize("written", ["2024", "7", "01/02/2024", "soon", "1704164645000", float("nan")])
def test_an_unclear_time_is_refused(written):
    with pytest.raises(QueryError, match="is not a time"):
        instant(written, 0, ZoneInfo("UTC"))


def test_a_query_survives_the_trip_through_a_url():
    where = [Filter("a=b", ("x,y", "*", "null", None), ("p*",), True)]
    query = Query.of(["a,b", "c*"], since="7d", by=["x,y", " z"], where=where, top=2, fill=True, every="1h", bin=0.5)
    assert Query.from_parameters(query.to_parameters()) == query
    numeric = Query.from_parameters(Query.of("a", since=90_000).to_parameters())
    assert instant(numeric.since, 0, ZoneInfo("UTC")) == 90_000


def test_describing_a_query_loads_no_engine():
    code = "import sys, spystats.query; print(*{'spystats.db', 'numpy', 'aiohttp', 'zoneinfo'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
