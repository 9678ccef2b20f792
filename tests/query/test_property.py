"""For random rows and questions, the engine equals a plain computation at every stage of upkeep."""

import asyncio
import random

import pytest

from spystats.db import open_database
from spystats.query import Filter, Query, Unanswerable, retention, rollups, run_query
from spystats.query.keeper import Keeper
from spystats.query.settings import RetentionRule
from spystats.query.upkeep import catch_up
from support.history import DAY, HOUR, Event, assert_equal, at

# Europe's clocks go back on the 27th, America's on the 3rd, and a month ends between.
START, NOW = at("2024-10-25T00:00"), at("2024-11-05T13:10")
ZONES = ["UTC", "UTC", "Europe/Berlin", "America/New_York", "America/Havana", "Asia/Kolkata", "Asia/Kathmandu"]
DIMENSIONS = {
    "server": ["a", "b", None],
    "world": ["nether", "end", None],
    "chunk_x": [-1, 7, None],
    "uuid": ["u1", "u2", "u3", "u4", None],
    "label": ["stone", "Stone", "steel", "{odd", None],
    "route": ["/a", "/b", None, None],
}
AGGREGATES = {
    "count": [None, "avg", "min", "max", "count", "last", "distinct:uuid", "distinct:route"],
    "gauge": [None, "last", "min", "p50"],
    "record": [None, "count", "avg", "last", "p90", "distinct:uuid"],
    "observe": [None, "sum", "count", "min", "max", "p50", "p99", "distinct:uuid"],
    "distinct": [None],
}


class Chance(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        changes = [at("2024-10-27T00:00"), at("2024-10-27T01:00"), at("2024-11-03T05:00"), at("2024-11-03T06:00")]
        self.hours = [*changes, NOW // HOUR * HOUR, *self.sample(range(START, NOW, HOUR), 14)]

    def events(self, count):
        return [self.event() for _ in range(count)]

    def event(self):
        kind = self.choice(list(AGGREGATES))
        dimensions = {name: value for name, values in DIMENSIONS.items() if (value := self.choice(values))}
        return Event(kind, self.time(), self.value(kind), kind, dimensions)

    def time(self):
        return self.choice(self.hours) + self.choice([0, HOUR - 1, self.randrange(HOUR), self.randrange(HOUR)])

    def value(self, kind):
        if kind == "observe":
            return [self.randint(-20, 4000) / 4 for _ in range(self.randint(1, 5))]
        if kind == "distinct":
            return self.sample(range(40), 3)
        return None if kind == "record" and self.random() < 0.3 else self.randint(-40, 400) / 4

    def condition(self):
        name = self.choice(list(DIMENSIONS))
        values = tuple(value and str(value) for value in self.sample(DIMENSIONS[name], 2))
        return Filter(name, values, ("st*",) if name == "label" and self.random() < 0.5 else (), self.random() < 0.3)

    def query(self):
        kind = self.choice(list(AGGREGATES))
        edges = sorted(self.time() // step * step for step in self.choices([1, HOUR, DAY], k=2))
        since, until = (edge if self.random() < 0.6 else None for edge in edges)
        by = tuple(self.sample(list(DIMENSIONS), self.choice([0, 1, 1, 1, 2])))
        agg = self.choice(AGGREGATES[kind])
        exact = agg in ("min", "max", "count", "sum", "last") or (agg is None and kind in ("count", "distinct"))
        top = self.choice([None, 1, 3]) if by and exact else None
        where = tuple(self.condition() for _ in range(self.choice([0, 0, 1])))
        if "chunk_x" in by and self.random() < 0.7:
            where += (Filter("chunk_x", (None,), negate=True),)
        return Query(
            (kind,),
            since,
            until,
            by,
            self.choice([None, None, "15m", "hour", "6h", "day", "day", "week", "month", "year"]),
            agg,
            where,
            top,
            distribution="uuid" if exact and not top and "uuid" not in by and self.random() < 0.2 else None,
            tz=self.choice(ZONES),
        )


def may_be_refused(query):
    """Whether it needs something that the archive lacks."""
    single_values = query.keys != ("observe",) and (query.agg or "").startswith("p")
    chunks = "chunk_x" in (*query.by, *(condition.name for condition in query.where))
    ragged = any(edge and edge % HOUR for edge in (query.since, query.until))
    return single_values or chunks or ragged or query.every == "15m" or (query.every and query.tz.startswith("Asia"))


@pytest.mark.parametrize("seed", [1, 2])
def test_answers_equal_a_plain_computation_before_during_and_after_upkeep(history, seed, monkeypatch):
    chance, expiring, answered = Chance(seed), False, []
    monkeypatch.setattr(rollups, "ROWS_PER_TURN", 60)
    monkeypatch.setattr(retention, "ROWS_PER_DELETE", 50)

    async def ask(questions):
        for query in (chance.query() for _ in range(questions)):
            try:
                answer = await run_query(history.database, query)
            except Unanswerable:
                assert expiring
                assert may_be_refused(query), query
            else:
                assert_equal(answer.rows, history.events, query)
                answered.extend(statement.source for statement in answer.statements)

    in_turn = Keeper.in_turn

    async def in_turn_then_meddle(keeper, work):
        result = await in_turn(keeper, work)
        if chance.random() < 0.15:
            await history.deliver(chance.events(2))
        await ask(1)
        return result

    async def scenario():
        nonlocal expiring
        await history.deliver(chance.events(600))
        await ask(40)
        with monkeypatch.context() as patch:
            patch.setattr(Keeper, "in_turn", in_turn_then_meddle)
            await catch_up(history.database, now=NOW - 4 * DAY)
            await catch_up(history.database, now=NOW)
        await catch_up(history.database, now=NOW)
        await ask(120)
        expiring = True
        rules = [RetentionRule(keys=["*"], raw="5d")]
        with monkeypatch.context() as patch:
            patch.setattr(Keeper, "in_turn", in_turn_then_meddle)
            assert (await catch_up(history.database, rules, now=NOW)).rows_expired
        await history.deliver(chance.events(20))
        await ask(40)
        await catch_up(history.database, rules, now=NOW, recache=(0, NOW))
        await ask(100)

    history.run(scenario())
    for table in (
        "daily_chunks",
        "daily_labels",
        "hourly_labels",
        "daily_uuids",
        "hourly_sketches",
        "daily_sketches",
        "archive",
    ):
        assert any(f"spy_{table}:" in source for source in answered), table
    assert min(row["stat_time"].timestamp() for row in history.store.rows()) > NOW - 5 * DAY - HOUR


def test_several_agents_may_roll_up_and_expire_at_once_while_rows_arrive(history):
    chance = Chance(3)
    rules = [RetentionRule(keys=["*"], raw="5d")]

    async def keep():
        async with open_database(history.store.url) as database:
            await catch_up(database, rules, now=NOW)

    async def scenario():
        await history.deliver(chance.events(400))
        keepers = asyncio.gather(keep(), keep(), keep())
        for _ in range(12):
            await history.deliver(chance.events(2))
            query = Query((chance.choice(list(AGGREGATES)),), by=("label",), every="day")
            assert_equal((await run_query(history.database, query)).rows, history.events, query)
        await keepers
        await keep()

    history.run(scenario())
    assert history.store.fetch("SELECT stale_hours FROM spy_rollup_status") == [(0,)]
    assert history.store.fetch("SELECT COUNT(*) FROM spy_archive") > [(0,)]
    for kind in AGGREGATES:
        for by in ("label", "uuid"):
            for every in ("hour", "day"):
                history.check(Query((kind,), by=(by,), every=every))
