"""The examples in the manuals of StatsForAll, Nightfury, Historedis and CacheReduce, in our API."""

import sqlite3
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import pytest

from spystats.client import Available, Average, CacheReduce, Count, Period, Thing, Value, flatten
from support.clients import unique


def at(*parts):
    return datetime(*parts, tzinfo=UTC)


def vector(slots, **values):
    return [values.get(f"at{slot}", 0) for slot in range(slots)]


class TestStatsForAll:
    @pytest.fixture
    def banner(self, stats):
        class BannerStats(Thing, kind=unique("banner"), client=stats):
            click = Count()
            hit = Count()

        @dataclass
        class Banner:
            id: int
            url: str
            stats = BannerStats.attach()

        return Banner(1, "http://example.com").stats

    @pytest.fixture
    def visited(self, banner):
        banner.click.incr(6, at(2008, 10, 29, 20))
        banner.hit.incr(7, at(2008, 10, 29, 20))
        banner.hit.incr(1, at(2008, 10, 30, 9))
        return banner

    def test_each_call_adds_one(self, banner):
        banner.click.incr()
        assert banner.click.total() == 1
        banner.click.incr()
        banner.hit.incr()
        assert banner.totals() == {"click": 2, "hit": 1}

    def test_one_click_shows_in_the_vectors_of_its_day_month_and_year(self, banner):
        banner.click.incr(time=at(2008, 10, 28, 20, 30))
        assert banner.click.vector(2008, 10, 28) == vector(24, at20=1)
        assert banner.click.vector(2008, 10, 21) == []
        assert banner.click.vector(2008, 10) == vector(31, at27=1)
        assert banner.click.vector(2008) == [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0]

    def test_ranges_give_a_vector_for_each_day_that_has_data(self, banner):
        """The text shows two vectors for days 21 to 24 after one click on the 28th. We add two clicks in range."""
        for day in [(2008, 10, 28), (2008, 10, 22), (2009, 12, 24), (2008, 9, 22)]:
            banner.click.incr(time=at(*day, 20))
        found = banner.click.vectors(year=range(2007, 2010), month=range(10, 13), day=range(21, 25))
        assert list(found.values()) == [vector(24, at20=1)] * 2
        assert list(found) == [Period(2008, 10, 22), Period(2009, 12, 24)]

    def test_available_days(self, visited):
        first, second = Period(2008, 10, 29), Period(2008, 10, 30)
        assert visited.days() == [Available(first, ("click",)), Available(first, ("hit",)), Available(second, ("hit",))]
        assert visited.days(grouped=True) == [Available(first, ("click", "hit")), Available(second, ("hit",))]
        assert [day.vectors for day in visited.days(2008, 10, grouped=True, vectors=True)] == [
            {"click": vector(24, at20=6), "hit": vector(24, at20=7)},
            {"hit": vector(24, at9=1)},
        ]
        assert visited.days(2008, 11) == []

    def test_available_months(self, visited):
        """The text lists October's hits twice, the second time ungrouped. We read that entry as November's."""
        visited.hit.incr(time=at(2008, 11, 1))
        first, second = Period(2008, 10), Period(2008, 11)
        assert visited.months() == [
            Available(first, ("click",)),
            Available(first, ("hit",)),
            Available(second, ("hit",)),
        ]
        assert visited.months(grouped=True) == [Available(first, ("click", "hit")), Available(second, ("hit",))]
        assert [month.vectors for month in visited.months(2008, grouped=True, vectors=True)] == [
            {"click": vector(31, at28=6), "hit": vector(31, at28=7, at29=1)},
            {"hit": vector(30, at0=1)},
        ]

    def test_available_years(self, visited):
        """Grouped, the text has 2008 twice. We take 2009 for the second, as its ungrouped list does."""
        visited.hit.incr(time=at(2009, 1, 1))
        first, second = Period(2008), Period(2009)
        assert visited.years() == [
            Available(first, ("click",)),
            Available(first, ("hit",)),
            Available(second, ("hit",)),
        ]
        assert visited.years(grouped=True) == [Available(first, ("click", "hit")), Available(second, ("hit",))]
        assert [year.vectors for year in visited.years(grouped=True, vectors=True)] == [
            {"click": vector(12, at9=6), "hit": vector(12, at9=8)},
            {"hit": vector(12, at0=1)},
        ]

    def test_several_types_at_once(self, visited):
        """The text passes a whole list of days and gets one day's answer. We pass that day."""
        expected = {"hit": vector(24, at20=7), "click": vector(24, at20=6)}
        assert visited.vectors(2008, 10, 29, metrics=["hit", "click"]) == expected
        day = visited.days(grouped=True)[0]
        assert visited.vectors(*day.period, metrics=day.metrics) == expected


class TestNightfury:
    @pytest.fixture
    def company(self, stats):
        class Company(Thing, kind=unique("company"), client=stats):
            number_of_users = Value()
            tickets_count = Count(step="day")
            first_response_time = Average(step="day")

        return Company(1)

    def test_single_value(self, company):
        """The text changes number_of_users and prints ticket_count. We read the one that was changed."""
        company.number_of_users.set(0)
        company.number_of_users.incr()
        company.number_of_users.incr(10)
        company.number_of_users.decr()
        company.number_of_users.decr(5)
        assert company.number_of_users.get() == 5

    def test_count_series(self, company, stats, monkeypatch):
        """The second comment says "by 2" over code that adds 1. We follow the code."""
        now = at(2013, 9, 26, 6, 22)
        monkeypatch.setattr(stats, "clock", now.timestamp)
        yesterday, tomorrow = now - timedelta(1), now + timedelta(1)
        company.tickets_count.incr(1, yesterday)
        company.tickets_count.incr(1, yesterday)
        company.tickets_count.decr(1, yesterday)
        company.tickets_count.incr()
        expected = {at(2013, 9, 25): 1, at(2013, 9, 26): 1}
        assert company.tickets_count.range(yesterday, tomorrow) == expected
        assert company.tickets_count.all() == expected

    def test_average_series(self, company, stats, monkeypatch):
        """The text calls `get` on the company, and its time is not a day's start. We ask the metric, and get one."""
        monkeypatch.setattr(stats, "clock", lambda: 1380176549)
        company.first_response_time.set(1)
        company.first_response_time.set(2)
        assert company.first_response_time.latest() == (at(2013, 9, 26), 1.5)


class TestHistoredis:
    def test_distribution(self, stats):
        calls = stats.distribution(unique("external_service.api.count"))
        for request in ["request-id-1", "request-id-1", "request-id-2", "request-id-3"]:
            calls.incr(request)
        assert calls.get() == {2: 1, 1: 2}

    @pytest.mark.parametrize(("hours_ago", "expected"), [(11.9, {1: 1}), (12.1, {})])
    def test_keeping_data_for_a_time(self, stats, monkeypatch, hours_ago, expected):
        calls, then = stats.distribution(unique("external_service.api.count")), stats.clock() - hours_ago * 3600
        monkeypatch.setattr(stats, "clock", lambda: then)
        calls.incr("request-id-1", keep=timedelta(hours=12))
        assert calls.get() == expected


class TestCacheReduce:
    """The text gives no data or answers, so these are the answers of its queries on our own rows."""

    RANGE = (date(2024, 3, 1), date(2024, 3, 4))
    ROWS = [
        (at(2024, 2, 29, 23, 59), "signup", 9),
        (at(2024, 3, 1, 0, 0), "signup", 1),
        (at(2024, 3, 1, 0, 30), "signup", 1),
        (at(2024, 3, 1, 23, 59), "login", 2),
        (at(2024, 3, 3, 12, 0), "signup", 1),
        (at(2024, 3, 4, 0, 0), "signup", 9),
    ]
    BY_DAY = {at(2024, 3, 1): 3, at(2024, 3, 2): 0, at(2024, 3, 3): 1}

    @pytest.fixture
    def select(self):
        db = sqlite3.connect(":memory:")
        db.execute("CREATE TABLE events (time, name, user)")
        db.executemany("INSERT INTO events VALUES (?, ?, ?)", [(time.timestamp(), *rest) for time, *rest in self.ROWS])

        def select(what, span, name=None):
            sql = f"SELECT {what} FROM events WHERE time >= ? AND time < ? AND name = IFNULL(?, name)"
            return [value for (value,) in db.execute(sql, [span.start.timestamp(), span.end.timestamp(), name])]

        select.db = db
        return select

    def test_searches_and_recache(self, select):
        class SearchesCount(CacheReduce):
            def value(self, span):
                return select("COUNT(*)", span)[0]

        assert SearchesCount().all(*self.RANGE) == 4
        assert SearchesCount().by_day(*self.RANGE) == self.BY_DAY
        select.db.execute("DELETE FROM events WHERE name = 'login'")
        assert SearchesCount().all(*self.RANGE) == 4
        assert SearchesCount().all(*self.RANGE, recache=True) == 3
        assert SearchesCount().all(*self.RANGE) == 3

    def test_new_users_with_preload(self, select):
        class NewUsersCount(CacheReduce):
            def preload(self, span):
                self.users = Counter(datetime.fromtimestamp(time // 3600 * 3600, UTC) for time in select("time", span))

            def value(self, span):
                return self.users.get(span.start)

        assert NewUsersCount().all(*self.RANGE) == 4
        assert NewUsersCount().by_day(*self.RANGE) == self.BY_DAY

    def test_visitor_ids(self, select):
        class VisitorIds(CacheReduce):
            reduce = flatten

            def value(self, span):
                return select("DISTINCT user", span)

        assert VisitorIds().all(*self.RANGE) == [1, 2, 1]
        assert list(VisitorIds().by_day(*self.RANGE).values()) == [[1, 2], [], [1]]

    def test_events_with_own_arguments(self, select):
        class EventCount(CacheReduce):
            def __init__(self, name):
                self.name = name

            def key(self):
                return ["event", self.name]

            def value(self, span):
                return select("COUNT(*)", span, self.name)[0]

        assert [EventCount(name).all(*self.RANGE) for name in ("signup", "login", "signup")] == [3, 1, 3]

    def test_over_the_clients_own_data(self, stats):
        key = unique("search")
        for time, *_ in self.ROWS:
            stats.count(key, time=time)

        class SearchesCount(CacheReduce):
            def preload(self, span):
                rows = stats.query(key, since=span.start, until=span.end, every="hour")
                self.hours = {datetime.fromisoformat(row["time"]): row["value"] for row in rows}

            def value(self, span):
                return self.hours.get(span.start)

        assert SearchesCount().all(*self.RANGE) == 4
        assert SearchesCount().by_day(*self.RANGE) == self.BY_DAY
