import asyncio
import random
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from spystats.client import Average, Client, ConfigError, Count, Last, Period, QueryError, Rejected, Thing, Value
from spystats.sdk.batch import batches
from spystats.sdk.operations import SetValue
from spystats.sdk.tally import Tally
from support.agents import spystats
from support.clients import unique


def at(*parts):
    return datetime(*parts, tzinfo=UTC)


def declare(stats, **options):
    class Company(Thing, kind=unique("company"), client=stats, **options):
        users = Value()
        tickets = Count(step="day")
        wait = Average(step="day")
        backlog = Last(step="day")

    return Company


@pytest.fixture
def Company(stats):
    return declare(stats)


def test_a_thing_without_data_has_empty_answers(Company):
    Company("other").tickets.incr()
    one = Company(1)
    assert (one.users.get(), one.tickets.latest(), one.tickets.exact(date.today())) == (None, None, None)
    assert (one.wait.all(), one.tags(), one.days(), one.backlog.vector(2024)) == ({}, {}, [], [])
    assert one.totals() == {"tickets": 0, "wait": None, "backlog": None}


def test_points_are_per_step_and_nothing_carries_over(Company):
    one = Company(1)
    one.tickets.incr(5, at(2024, 3, 1, 23, 59))
    one.tickets.decr(2, date(2024, 3, 4))
    one.tickets.incr(0, at(2024, 3, 6, 12))
    assert one.tickets.latest() == (at(2024, 3, 6), 0)
    assert one.tickets.latest(at(2024, 3, 5, 12)) == (at(2024, 3, 4), -2)
    assert one.tickets.latest(date(2024, 3, 1)) == (at(2024, 3, 1), 5)
    assert one.tickets.latest(date(2024, 2, 29)) is None
    assert [one.tickets.exact(date(2024, 3, day)) for day in (1, 2, 4, 6)] == [5, None, -2, 0]
    assert one.tickets.range(at(2024, 3, 1, 23, 59, 30), at(2024, 3, 4)) == {at(2024, 3, 1): 5, at(2024, 3, 4): -2}
    assert list(one.tickets.range(date(2024, 3, 1), date(2024, 3, 4), fill=True).values()) == [5, 0, 0, -2]
    assert one.tickets.range(date(2024, 3, 4), date(2024, 3, 1)) == {}
    assert one.tickets.range(date(1900, 1, 1), date(2100, 1, 1)) == one.tickets.all()
    assert (one.tickets.total(), one.tickets.total(date(2024, 3, 2))) == (3, -2)


def test_averages_and_last_values_merge_across_flushes_and_late_writes(Company, stats):
    one = Company(1)
    for value, hour in [(1, 9), (2, 9), (9, 8)]:
        one.wait.set(value, at(2024, 3, 1, hour))
        one.backlog.set(value, at(2024, 3, 1, hour))
        one.wait.all()
        one.backlog.all()
    one.wait.set(8, at(2024, 3, 3))
    assert one.wait.range(date(2024, 3, 1), date(2024, 3, 3), fill=True) == {
        at(2024, 3, 1): 4,
        at(2024, 3, 2): None,
        at(2024, 3, 3): 8,
    }
    assert one.backlog.latest() == (at(2024, 3, 1), 2)
    assert one.totals() == {"tickets": 0, "wait": 5, "backlog": 2}
    assert one.wait.vector(2024, 3, 1)[7:10] == [None, 9, 1.5]


def test_figures_across_things_follow_their_present_tags(Company):
    day = date(2024, 3, 1)
    for number, plan in enumerate(["pro", "pro", "free", "Pro"], 1):
        one = Company(number)
        one.users.set(number)
        one.tickets.incr(number, day)
        one.backlog.set(100, day)
        one.backlog.set(number, at(2024, 3, 1, number))
        for _ in range(number):
            one.wait.set(number * 3, day)
        one.tag(plan=plan)
    Company(2).tag("beta", region="eu")

    assert Company(2).tags() == {"beta": "", "plan": "pro", "region": "eu"}
    assert Company.find(plan="pro") == [Company(1), Company(2)]
    assert Company.users.tagged(plan="pro").all() == {"1": 1, "2": 2}
    assert (Company.users.total(), Company.users.tagged(plan=["pro", "free"]).average()) == (10, 2)
    assert Company.tickets.tagged(plan="pro").all() == {at(2024, 3, 1): 3}
    assert Company.wait.tagged(plan="pro").exact(day) == 5
    assert Company.backlog.tagged(plan="pro").latest() == (at(2024, 3, 1), 3)
    assert Company.tickets.tagged("beta", plan="pro").total() == 2
    assert Company.tickets.tagged(plan="pro").tagged(plan="free").total() == 0
    assert Company.tickets.tagged(plan="unknown").all() == {}
    assert Company.tickets.vector(2024)[2] == 10

    Company(1).tag(plan="free")
    Company(2).untag("beta")
    Company(2).tag(region=None)
    assert Company.tickets.tagged("plan").tagged(plan="free").total() == 4
    assert Company(2).tags() == {"plan": "pro"}


@pytest.mark.parametrize("settle", ["held", "flushed", "stored"])
def test_deleting_takes_all_that_came_before_and_nothing_after(Company, stats, settle):
    def write(one, value):
        one.users.incr(value)
        one.tickets.incr(value)
        one.tickets.incr(value, date(2020, 1, 1))
        one.wait.set(value)
        one.backlog.set(value)
        one.tag(f"tag{value}")

    wait = {"held": lambda: None, "flushed": stats.flush, "stored": Company.find}[settle]
    for number in (1, 2, 12):
        write(Company(number), 5)
    wait()
    Company(1).delete()
    Company(2).delete()
    wait()
    write(Company(2), 1)

    assert Company.find() == [Company(12), Company(2)]
    assert Company.users.all() == {"2": 1, "12": 5}
    assert Company(2).totals() == {"tickets": 2, "wait": 1, "backlog": 1}
    assert Company(12).totals() == {"tickets": 10, "wait": 5, "backlog": 5}
    assert Company(2).tags() == {"tag1": ""}


def test_random_operations_give_what_a_dictionary_gives(Company, stats):
    chance, users, tickets = random.Random(6), {}, {}
    for _ in range(400):
        id, number = str(chance.randrange(4)), chance.randrange(1, 9)
        match chance.choice(["set", "incr", "incr", "ticket", "ticket", "delete", "flush"]):
            case "set":
                Company(id).users.set(number)
                users[id] = number
            case "incr":
                Company(id).users.incr(number)
                users[id] = users.get(id, 0) + number
            case "ticket":
                Company(id).tickets.incr(number)
                tickets[id] = tickets.get(id, 0) + number
            case "delete":
                Company(id).delete()
                users.pop(id, None)
                tickets.pop(id, None)
            case "flush" if number > 6:
                assert (Company.users.all(), Company.tickets.total()) == (users, sum(tickets.values()))
            case "flush":
                stats.flush()
    assert (Company.users.all(), Company.tickets.total()) == (users, sum(tickets.values()))


def test_ids_tags_and_members_stay_text(Company, stats):
    odd = ["a", "A", "á", " a", "it's", '"\\', "%s%", "*", "null", "a,b", "😀" * 191, "1; DROP TABLE spy_stats"]
    members = stats.distribution(unique("it's %s"))
    for number, id in enumerate(odd, 1):
        Company(id).users.set(number)
        Company(id).tickets.incr(number)
        Company(id).tag(**{id[:64]: id})
    for member in [*odd, "a ", "x" * 999, "x" * 1000]:
        members.incr(member)
    for number, id in enumerate(odd, 1):
        assert Company(id).users.get() == Company(id).tickets.total() == number
        assert Company.tickets.tagged(**{id[:64]: id}).total() == number
    assert members.get() == {1: len(odd) + 3}
    Company("*").delete()
    Company("a").delete()
    assert {one.id for one in Company.find()} == set(odd) - {"*", "a"}


def test_steps_and_vectors_follow_the_classs_calendar(stats):
    class Shop(Thing, kind=unique("shop"), client=stats, tz="Europe/Berlin", week_start="sunday"):
        hourly = Count()
        weekly = Count(step="week")
        wait = Average()

    berlin, shop = ZoneInfo("Europe/Berlin"), Shop()
    for hour, values in ((0, [1, 1, 1]), (1, [5])):  # 02:30 comes twice
        for value in values:
            shop.hourly.incr(value, at(2024, 10, 27, hour, 30))
            shop.wait.set(value, at(2024, 10, 27, hour, 30))
    shop.hourly.incr(1, at(2023, 12, 31, 23, 30))
    shop.weekly.incr(1, date(2024, 10, 26))

    assert list(shop.hourly.all().values()) == [1, 3, 5]
    assert shop.hourly.vector(2024, 10, 27) == [0, 0, 8] + [0] * 21
    assert shop.wait.vector(2024, 10, 27)[2] == 2
    assert len(shop.hourly.range(date(2024, 10, 27), at(2024, 10, 27, 22), fill=True)) == 25
    assert shop.weekly.all() == {datetime(2024, 10, 20, tzinfo=berlin): 1}
    assert [year.period for year in shop.years(grouped=True)] == [Period(2024)]
    assert shop.hourly.vector(2024, 2, 31) == []


def test_a_distribution_expires_once_and_then_starts_anew(stats, monkeypatch):
    calls, now = stats.distribution(unique("calls"), keep="1h"), stats.clock()

    def increment(minutes_ago, member):
        monkeypatch.setattr(stats, "clock", lambda: now - minutes_ago * 60)
        calls.incr(member)

    assert calls.get() == {}
    increment(65, "a")
    increment(30, "a")
    assert calls.get() == {}, "a later increment does not extend it"
    increment(2, "a")
    increment(1, "b")
    calls.incr("b", 2)
    assert (calls.get(), calls.count("b"), calls.count("c")) == ({1: 1, 3: 1}, 3, 0)
    calls.incr("b")
    calls.delete()
    calls.incr("b")
    assert calls.get() == {1: 1}


def test_an_expired_distributions_rows_are_removed(store):
    with Client(store.url) as stats:
        stats.distribution("kept").incr("a")
        stats.clock = lambda: 1.7e9
        stats.distribution("expired").incr("a", keep=timedelta(days=1))
    with Client(store.url) as stats:
        stats.count("any")
    for table in ("spy_distributions", "spy_distribution_members"):
        assert list(store.fetch(f"SELECT distribution FROM {table}")) == [("kept",)]


def test_reads_have_async_forms(Company, stats):
    async def main():
        one = Company(1)
        one.users.set(2)
        one.tickets.incr(3)
        one.tag("new")
        return await one.users.aget(), await Company.tickets.atotal(), await one.atags(), await Company.afind("new")

    assert asyncio.run(main()) == (2, 3, {"new": ""}, [Company(1)])


def test_deleting_reaches_the_rollups(store):
    with Client(store.url) as stats:
        Company = declare(stats)
        for number in (1, 2):
            Company(number).tickets.incr(number, date(2024, 3, 1))
            Company(number).wait.set(number, date(2024, 3, 1))
        stats.flush()
        assert spystats("rollup", "--db", store.url).returncode == 0
        assert Company(1).tickets.latest() == (at(2024, 3, 1), 1)
        Company(1).delete()
        assert (Company.tickets.total(), Company.wait.total()) == (2, 2)


def test_things_attach_to_dataclasses_and_orm_rows(sqlite):
    with Client(sqlite.url, tags={"app": "shop"}) as stats:

        class PlayerStats(Thing, client=stats, uuid=True):
            logins = Count()

        @dataclass(frozen=True, slots=True)
        class Player:
            uuid: UUID
            stats = PlayerStats.attach("uuid")

        Company = declare(stats)

        class Base(DeclarativeBase):
            pass

        class Account(Base):
            __tablename__ = "accounts"
            id: Mapped[int] = mapped_column(primary_key=True)
            stats = Company.attach()

        player, account, engine = Player(uuid4()), Account(), sqlalchemy.create_engine("sqlite://")
        with pytest.raises(Rejected, match="Account has no id yet"):
            account.stats.tickets.incr()
        Base.metadata.create_all(engine)
        with Session(engine) as session:
            session.add(account)
            session.commit()
            account.stats.tickets.incr()
        player.stats.logins.incr()
        assert Account.stats(1).tickets.total() == Player.stats.logins.total() == 1
    assert {(row["stat_key"].partition("_")[0], row["uuid"], row["string_value"]) for row in sqlite.rows()} == {
        ("company", None, '{"thing":"1"}'),
        ("player", str(player.uuid), f'{{"thing":"{player.uuid}"}}'),
    }


def test_mistakes_are_named(sqlite):
    with Client(sqlite.url) as stats:
        Company = declare(None).using(stats)
        assert Company() != Company()
        for id in (None, "", "x" * 192, "x "):
            with pytest.raises(Rejected, match="an id must be"):
                Company(id)
        with pytest.raises(AttributeError, match="set or incr"):
            Company(1).users = 5
        with pytest.raises(QueryError, match='did you mean "tickets"'):
            Company(1).vectors(2024, metrics=["ticket"])
        with pytest.raises(QueryError, match="month"):
            Company(1).tickets.vector(2024, 13)
        with pytest.raises(ConfigError, match="step"):
            Count(step="10s")
        with pytest.raises(ConfigError, match='"tags"'):
            type("Post", (Thing,), {"tags": Count()})
        with pytest.raises(ConfigError, match="time zone"):
            declare(stats, tz="Berlin")
        Company(1).users.incr("1")
        Company(1).tickets.decr(None)
        Company(1).tickets.incr(time="yesterday")
        Company(1).tag(plan=[])
        stats.distribution("d").incr("a", keep=-1)
        assert (stats.intake.rejected, Company.find()) == (5, [])


def test_a_split_batch_keeps_its_operations_in_order():
    operations = [SetValue("kind", "1", "n", number, False) for number in range(20)]
    [batch] = batches([Tally(0, 40, operations=operations)])
    parts = batch.split(8)
    assert [operation for part in parts for operation in part.operations] == operations
    assert (sum(part.events for part in parts), {part.ordered for part in parts}) == (40, {True})
