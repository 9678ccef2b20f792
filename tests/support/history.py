"""A database filled through the real sink, beside a plain list of what went in."""

import asyncio
import math
import os
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from spystats.db import open_database
from spystats.db.schema import ensure_schema
from spystats.query import Query, run_query
from spystats.query.settings import RetentionRule
from spystats.query.upkeep import catch_up
from spystats.sdk.batch import Batch, Entry
from spystats.sdk.series import SeriesRules
from spystats.sdk.sketch import Sketch, encode_members
from spystats.sdk.values import member_hash
from spystats.sinks.sql import SqlWriter

HOUR, DAY = 3600, 86_400

CIVSPY_TABLE = """
CREATE TABLE spy_stats (
  id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY, stat_time TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
  stat_key VARCHAR(64) NOT NULL, server VARCHAR(64), world VARCHAR(100), chunk_x INT, chunk_z INT, uuid VARCHAR(36),
  numeric_value DOUBLE, string_value TEXT,
  INDEX idx_spy_stats_time_key (stat_time, stat_key), INDEX idx_spy_ext_key (server, world, chunk_x, chunk_z, uuid)
) ENGINE=InnoDB DEFAULT CHARSET={charset}"""


def at(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


class Event(NamedTuple):
    """One row; or one window's observations or members, with a list as its value."""

    key: str
    time: int
    value: object = 1
    kind: str = "count"
    dimensions: dict = {}

    def entry(self):
        tags = dict(self.dimensions)
        series = SeriesRules().series(self.key, tags.pop("label", None), tags=tags)
        if self.kind == "observe":
            sketch = Sketch()
            sketch.add([float(value) for value in self.value])
            return Entry(self.kind, series, self.time, None, sketch.encode())
        if self.kind == "distinct":
            hashes = set(map(member_hash, self.value))
            return Entry(self.kind, series, self.time, len(hashes), encode_members(hashes))
        return Entry(self.kind, series, self.time, self.value)


def event(key, time, value=1, kind="count", **dimensions):
    return Event(key, at(time) if isinstance(time, str) else time, value, kind, dimensions)


class History:
    def __init__(self, store):
        self.store = store
        self.events = []
        self._runner = asyncio.Runner()
        self.run = self._runner.run
        self.database = open_database(store.url, create=True)
        self._writer = SqlWriter(self.database)

    def __enter__(self):
        self.run(ensure_schema(self.database))
        return self

    def __exit__(self, *_):
        self.run(self.database.close())
        self._runner.close()

    async def deliver(self, events):
        await self._writer.write(Batch(os.urandom(16).hex(), [one.entry() for one in events]))
        self.events += events

    def add(self, *events):
        self.run(self.deliver(list(events)))

    def roll_up(self, *rules, **options):
        return self.run(catch_up(self.database, [RetentionRule(**rule) for rule in rules], **options))

    def answer(self, key, now=None, **options):
        return self.run(run_query(self.database, Query.of(key, **options), now=now))

    def rows(self, key, **options):
        return [tuple(row.values()) for row in self.answer(key, **options).rows]

    def value(self, key, **options):
        [(value,)] = self.rows(key, **options)
        return value

    def tables_read(self, key, **options):
        statements = self.answer(key, explain=True, **options).statements
        return {part.partition(":")[0] for statement in statements for part in statement.source.split("; ")}

    def check(self, query):
        assert_equal(self.run(run_query(self.database, query)).rows, self.events, query)


def assert_equal(rows, events, query):
    """The engine's rows against the same question, worked out event by event."""
    found = {tuple(row.values())[:-1]: row["value"] for row in rows}
    assert len(found) == len(rows)
    sketched = query.keys == ("observe",) and (query.agg or "").startswith("p")
    close = {
        group: None if value is None else pytest.approx(value, rel=0.01 if sketched else 1e-9)
        for group, value in expected(events, query).items()
    }
    assert found == close, (query, [(group, found.get(group)) for group in close if found.get(group) != close[group]])


def expected(events, query):
    groups = defaultdict(list)
    names = [*query.by, *filter(None, [query.distribution])]
    for one in events:
        inside = (query.since or 0) <= one.time < (query.until or math.inf)
        if one.key in query.keys and inside and all(_passes(one, condition) for condition in query.where):
            period = (bucket(one.time, query),) if query.every else ()
            groups[(*period, *map(one.dimensions.get, names))].append(one)
    values = {group: _aggregate(members, query.agg) for group, members in groups.items()}
    if (query.agg or "").startswith("p"):
        values = {group: value for group, value in values.items() if value is not None}
    if query.distribution:
        totals = [(*group[:-1], value) for group, value in values.items() if None not in (group[-1], value)]
        return {total: totals.count(total) for total in totals}
    if query.top:
        periods = defaultdict(list)
        for group in sorted(values, key=lambda group: (values[group] is None, -(values[group] or 0), _order(group))):
            periods[group[: bool(query.every)]].append(group)
        return {group: values[group] for ranked in periods.values() for group in ranked[: query.top]}
    return values if values or query.every or query.by else {(): None}


def bucket(time, query):
    zone = ZoneInfo(query.tz)
    local = datetime.fromtimestamp(time, zone)
    if query.every in ("hour", "15m"):
        start = local.replace(minute=0 if query.every == "hour" else local.minute // 15 * 15, second=0)
    else:
        start = local.replace(hour=local.hour // 6 * 6 if query.every == "6h" else 0, minute=0, second=0, fold=0)
        start -= timedelta(days=start.weekday() if query.every == "week" else 0)
        start = start.replace(day=1) if query.every in ("month", "year") else start
        start = start.replace(month=1) if query.every == "year" else start
    return datetime.fromtimestamp(start.timestamp(), zone).isoformat()


def _order(group):
    return [(name is not None, name) for name in group]


def _passes(one, condition):
    value = one.dimensions.get(condition.name)
    text = None if value is None else str(value)
    prefixes = tuple(pattern.removesuffix("*") for pattern in condition.patterns)
    return (text in condition.values or (text is not None and text.startswith(prefixes))) != condition.negate


def _aggregate(events, agg):
    kind = events[0].kind
    agg = agg or {"gauge": "avg", "observe": "avg", "distinct": "distinct"}.get(kind, "sum")
    if agg.startswith("distinct:"):
        return len({one.dimensions.get(agg.partition(":")[2]) for one in events} - {None})
    ordered = [one.value for one in sorted(events, key=lambda one: one.time)]
    values = [value for some in ordered for value in some] if kind in ("observe", "distinct") else ordered
    if agg in ("count", "distinct"):
        return len(values if agg == "count" else set(values))
    if not (values := [value for value in values if value is not None]):
        return None
    if agg.startswith("p"):
        return sorted(values)[max(0, -(-int(agg[1:]) * len(values) // 100) - 1)]
    return {"sum": sum(values), "avg": sum(values) / len(values), "min": min(values), "max": max(values)}.get(
        agg, values[-1]
    )
