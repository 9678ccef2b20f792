"""Changes to things and distributions count in the order of their calls, whichever agent delivers first."""

import asyncio
import itertools
import os
import random
import time
from contextlib import ExitStack
from datetime import date

import pytest

from spystats.client import Average, Client, Count, Thing, Value
from spystats.db import open_database
from spystats.sdk.batch import Batch
from spystats.sdk.encoding import encode
from spystats.sdk.operations import Clear, Erase, Increment, SetTag, SetValue, stamp_now
from spystats.sdk.tally import OPERATIONS_START, Changes, Tally
from spystats.sinks.sql import SqlWriter
from support.history import DAY, History


class Shop(Thing):
    stock = Value()
    sales = Count()
    wait = Average()


def test_what_a_dead_agent_held_does_not_overtake_later_calls(make_agent, store):
    dying, other = (make_agent(store.sink, window="1d").start() for _ in range(2))
    with ExitStack() as stack:
        first, second = (stack.enter_context(Client(agent.url, timeout=60)) for agent in (dying, other))
        old, new = Shop.using(first), Shop.using(second)
        old("deleted").stock.set(100)
        old("deleted").sales.incr(100)
        old("deleted").wait.set(100)
        old("deleted").tag("old")
        first.distribution("calls").incr("old")
        assert (old("deleted").sales.total(), old("deleted").wait.total()) == (100, 100)

        old("set").stock.set(1)
        old("set").tag(plan="old", size="old")
        old("added to").stock.set(10)
        old("overwritten").stock.incr(5)
        old("revived").stock.set(1)
        old("deleted").delete()
        first.distribution("calls").delete()
        first.close()
        dying.kill()

        new("set").stock.set(2)
        new("set").tag(plan="new", size=None)
        new("added to").stock.incr(3)
        new("overwritten").stock.set(7)
        new("revived").delete()
        new("deleted").stock.incr(4)
        new("deleted").sales.incr(1)
        new("deleted").sales.incr(2, date(2025, 3, 1))
        new("deleted").wait.set(8)
        new("deleted").tag("new")
        second.distribution("calls").incr("new", 2)
        assert new("deleted").totals() == {"sales": 103, "wait": 54}
        with History(store) as history:
            history.roll_up(now=time.time() + DAY)

        assert dying.start().get("/v1/query?key=shop.sales&fresh=true").status == 200
        assert new.stock.all() == {"set": 2, "added to": 13, "overwritten": 7, "deleted": 4}
        assert (new("set").tags(), new("deleted").tags()) == ({"plan": "new"}, {"new": ""})
        assert new("deleted").totals() == {"sales": 3, "wait": 8}
        assert second.query("shop.wait", agg="p100") == [{"value": pytest.approx(8, rel=0.01)}]
        assert second.distribution("calls").get() == {2: 1}


def test_rows_that_a_dead_agent_held_do_not_bring_a_deleted_thing_back(make_agent, store):
    dying, other = (make_agent(store.sink, window="1d").start() for _ in range(2))
    with Client(dying.url) as first, Client(other.url) as second:
        old, new = Shop.using(first), Shop.using(second)
        for name in ("deleted", "kept"):
            old(name).sales.incr(100)
            old(name).wait.set(100)
        first.close()
        dying.kill()
        new("deleted").delete()
        new("deleted").sales.incr(1)
        assert new("deleted").sales.total() == 1
        dying.start()
        old("kept").sales.incr(5)
        assert old("kept").totals() == {"sales": 105, "wait": 100}
        assert (new("deleted").sales.total(), new("deleted").wait.total()) == (1, None)


def test_a_late_deletion_spares_the_newer_rows_of_an_open_window(start_agent, store):
    agent = start_agent(store.sink, window="1d")
    with Client(agent.url) as stats:
        shop = Shop.using(stats)
        shop("older").sales.incr(1)
        stats.flush()
        late = [Erase("shop", name, stamp_now()) for name in ("older", "newer")]
        shop("newer").sales.incr(2)
        stats.flush()
        body = bytes(encode(Changes([Tally(OPERATIONS_START, operations=late)])))
        assert agent.request("POST", "/v1/batches", body, {"Idempotency-Key": "queue:1"}).status == 200
        assert (shop("older").sales.total(), shop("newer").sales.total()) == (0, 2)


def deliver(history, operations):
    history.run(SqlWriter(history.database).write(Batch(os.urandom(16).hex(), [], operations=operations)))


def state(store, name):
    return [
        sorted(store.fetch(f"SELECT name, value FROM {table} WHERE {column} = %s", [name]))
        for table, column in [
            ("spy_thing_values", "thing"),
            ("spy_thing_tags", "thing"),
            ("spy_distribution_members", "distribution"),
        ]
    ]


def calls(seed, name):
    chance, now = random.Random(seed), int(time.time())
    for stamp in range((now - 60) * 10**6, (now - 30) * 10**6, 10**6):
        which, number = chance.choice("ab"), chance.randint(1, 99)
        yield chance.choice(
            [
                *[SetValue("shop", name, which, number, True, stamp)] * 4,
                *[SetValue("shop", name, which, number, False, stamp)] * 2,
                *(SetTag("shop", name, which, value, stamp) for value in (str(number), None)),
                *[Increment(name, which, number, now, None, stamp)] * 3,
                Erase("shop", name, stamp),
                Clear(name, stamp),
            ]
        )


def test_any_order_of_delivery_ends_as_the_order_of_the_calls_does(store):
    with History(store) as history:
        for seed in range(12):
            deliver(history, list(calls(seed, f"in order {seed}")))
            shuffled = random.Random(seed).sample(list(calls(seed, f"shuffled {seed}")), 30)
            for first, stop in itertools.pairwise([0, 1, 2, 5, 9, 10, 18, 25, 30]):
                deliver(history, shuffled[first:stop])
            assert state(store, f"shuffled {seed}") == state(store, f"in order {seed}")


def test_agents_that_deliver_at_once_end_in_the_order_of_the_calls(store):
    async def agent(operations):
        async with open_database(store.url) as database:
            writer = SqlWriter(database)
            for operation in operations:
                await writer.write(Batch(os.urandom(16).hex(), [], operations=[operation]))

    async def three_agents(operations):
        await asyncio.gather(*(agent(operations[first::3]) for first in range(3)))

    with History(store) as history:
        for seed in range(4):
            deliver(history, list(calls(seed, f"in order {seed}")))
            history.run(three_agents(list(calls(seed, f"at once {seed}"))))
            assert state(store, f"at once {seed}") == state(store, f"in order {seed}")


def test_a_clock_that_is_far_ahead_blocks_no_later_call(store):
    now = time.time_ns() // 1000
    with History(store) as history:
        deliver(history, [SetValue("shop", "1", "stock", 1, False, now + 3600 * 10**6)])
        deliver(history, [SetValue("shop", "1", "stock", 2, False, now)])
    assert state(store, "1")[0] == [("stock", 2)]


def test_the_log_of_changes_forgets_what_is_old_or_deleted(store):
    now = time.time_ns() // 1000
    with History(store) as history:
        deliver(history, [SetTag("shop", "old", "plan", "x", now - 31 * DAY * 10**6)])
        deliver(history, [SetTag("shop", "deleted", "plan", "x", now - 1)])
        deliver(history, [Erase("shop", "deleted", now)])
    assert store.fetch("SELECT stamp FROM spy_changes WHERE stamp > 0") == [(now,)]
