"""The tables that hold the same numbers at different grains, and how each is summed up."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from spystats.db import rollup_tables, tables
from spystats.db.dialect import MYSQL
from spystats.db.expressions import COLUMNS, Expressions, any_of
from spystats.db.tables import Table
from spystats.query.calendar import Run
from spystats.query.plan import Plan, Span


class Rollup(NamedTuple):
    hourly: Table | None
    daily: Table


class Family(NamedTuple):
    raw: Table
    archive: Table
    rollups: Sequence[Rollup]

    def rollup_with(self, columns: Collection[str]) -> Rollup | None:
        return next((rollup for rollup in self.rollups if rollup.daily.columns.keys() >= set(columns)), None)


NUMBERS = Family(
    tables.STATS,
    rollup_tables.ARCHIVE,
    [
        Rollup(rollup_tables.HOURLY_LABELS, rollup_tables.DAILY_LABELS),
        Rollup(rollup_tables.HOURLY_UUIDS, rollup_tables.DAILY_UUIDS),
    ],
)
SKETCHES = Family(
    tables.SKETCHES,
    rollup_tables.ARCHIVE_SKETCHES,
    [Rollup(rollup_tables.HOURLY_SKETCHES, rollup_tables.DAILY_SKETCHES)],
)
BY_CHUNK = Rollup(None, rollup_tables.DAILY_CHUNKS)

MERGES = {
    "row_count": "SUM",
    "value_count": "SUM",
    "value_sum": "SUM",
    "value_min": "MIN",
    "value_max": "MAX",
    "latest": "MAX",
}
"""The partial results that rollups keep, and the function that combines each."""

LATEST_TIME_DIGITS = 10
LATEST_VALUE_AT = 30


class Source(NamedTuple):
    table: Table
    spans: Sequence[Span]

    def where(self, sql: Expressions, keys: Iterable[str]) -> str:
        among = sql.among("stat_key", keys)
        ranges = [sql.during(self.table, *span) for span in self.spans]
        if sql.dialect is not MYSQL and len(among) * len(ranges) < 100_000:
            # SQLite searches an index once for each range only if each names the keys.
            return any_of(f"{among} AND {during}" for during in ranges)
        return f"{among} AND {any_of(ranges)}"

    def within(self, low: int, high: int) -> "Source":
        overlapping = [(start, stop) for start, stop in self.spans if start < high and stop > low]
        return Source(self.table, [(max(start, low), min(stop, high)) for start, stop in overlapping])

    def __str__(self) -> str:
        shown = ", ".join(f"{utc_text(start)} to {utc_text(stop)}" for start, stop in self.spans[:3])
        return f"{self.table.name}: {shown}" + (f" and {len(self.spans) - 3} more" if len(self.spans) > 3 else "")


def sources(family: Family, rollup: Rollup | None, plan: Plan, archived_until: int) -> list[Source]:
    found = [Source(rollup.daily, plan.daily)] if rollup else []
    found += [Source(rollup.hourly, plan.hourly)] if rollup and rollup.hourly else []
    found += [Source(family.archive, [span for span in plan.raw if span[0] < archived_until])]
    return [source for source in [*found, Source(family.raw, plan.raw)] if source.spans]


def unseen_rows(sql: Expressions, seen_id: int, before: int) -> str:
    """FROM and WHERE for the old rows that upkeep has not looked at yet."""
    # "+ 0" keeps it on the primary key.
    return f"FROM spy_stats WHERE id > {seen_id} AND {sql.unix_time(tables.STATS)} + 0 < {before}"


def dimensions(table: Table) -> list[str]:
    return [name for name in COLUMNS if name in table.columns]


def partial(sql: Expressions, table: Table, name: str) -> str:
    """The aggregate that gives a partial result from a table's rows."""
    if table is not tables.STATS:
        return f"{MERGES[name]}({name})"
    if name == "latest":
        time = sql.unix_time(table)
        if sql.dialect is MYSQL:
            return f"MAX(CONCAT(LPAD({time}, 10, '0'), LPAD(id, 19, '0'), CAST(numeric_value AS CHAR(34))))"
        return f"MAX(printf('%010d%019d', {time}, id) || NULLIF(quote(numeric_value), 'NULL'))"
    return {"row_count": "COUNT(*)", "value_count": "COUNT(numeric_value)"}.get(name, f"{MERGES[name]}(numeric_value)")


def bucket_start(time: str, runs: Sequence[Run]) -> str:
    """SQL for the start of the bucket that holds a time. It needs no zone tables."""
    if len(runs) > 1:
        middle = len(runs) // 2
        earlier, later = bucket_start(time, runs[:middle]), bucket_start(time, runs[middle:])
        return f"CASE WHEN {time} < {runs[middle].start} THEN {earlier} ELSE {later} END"
    [(start, stop, step)] = runs
    # A bare number would be taken for a column's position in GROUP BY.
    return f"({start} + 0)" if stop - start == step else f"{time} - ({time} - ({start})) % {step}"


def utc_text(time: int) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
