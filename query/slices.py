"""The rows that a question is about, and the SQL that sums them up. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from spystats.db.dialect import MYSQL
from spystats.db.expressions import CHUNKS, Expressions, any_of, column_of
from spystats.db.rollup_tables import DAILY_UUIDS, HOURLY_UUIDS
from spystats.db.tables import COLLATION, Table
from spystats.query.calendar import DAY, Run, bucket_count
from spystats.query.description import Filter, Value
from spystats.query.measures import Measure
from spystats.query.sources import (
    LATEST_TIME_DIGITS,
    LATEST_VALUE_AT,
    MERGES,
    NUMBERS,
    SKETCHES,
    Family,
    Source,
    bucket_start,
    partial,
)

_PARTIALS = {
    "sum": ["value_sum"],
    "weighted": ["value_sum"],
    "avg": ["value_sum", "value_count"],
    "min": ["value_min"],
    "max": ["value_max"],
    "last": ["latest"],
    "last_time": ["latest"],
    "count": ["row_count"],
    "percentile": ["value_count"],
    "values": ["value_count"],
}

_FORMULAS = {
    "avg": "{} / NULLIF({}, 0)",
    "weighted": "{} / NULLIF({}, 0)",
    "last": f"SUBSTR({{}}, {LATEST_VALUE_AT}) + 0e0",
    "last_time": f"SUBSTR({{}}, 1, {LATEST_TIME_DIGITS}) + 0",
}
_FEW_BUCKETS = 100


@dataclass(frozen=True)
class Slice:
    sql: Expressions
    measure: Measure
    keys: Mapping[str, str]
    """Each `stat_key` to read, with its name in the answer."""
    start: int
    stop: int
    runs: Sequence[Run] | None
    by: Sequence[str]
    where: Sequence[Filter]
    member: str | None = None
    """For a distribution: the dimension whose members are counted."""
    only_groups: Sequence[Sequence[Value]] | None = None
    rows_are_groups: bool = False
    """Each of a day's rows in `spy_daily_uuids` is known to be a group by itself."""

    @property
    def family(self) -> Family:
        return NUMBERS if self.measure.reads == "rows" else SKETCHES

    @property
    def dimensions(self) -> list[str]:
        return [*self.by, *filter(None, [self.member])]

    @property
    def columns(self) -> set[str]:
        """What a table needs in order to answer."""
        names = [*self.dimensions, *(condition.name for condition in self.where)]
        names += [self.measure.argument] if self.measure.function == "unique" else []
        single = ["numeric_value"] if self.reads_single_values else []
        return {*map(column_of, names), *single, *_PARTIALS.get(self.measure.function, ())}

    @property
    def reads_single_values(self) -> bool:
        return self.measure.reads == "rows" and self.measure.function in ("percentile", "values")

    def leaves_out_null(self, name: str) -> bool:
        return any(one.name == name and one.negate == (None in one.values or "" in one.values) for one in self.where)

    def group_terms(self, table: Table) -> list[str]:
        """The bucket, if any, and then each dimension."""
        bucket = [bucket_start(self.sql.unix_time(table), self.runs)] if self.runs else []
        return [*bucket, *map(self.term, self.by)]

    def term(self, dimension: str) -> str:
        if dimension == "key" and self.measure.function == "weighted":
            # Both parts make one group, which goes by the key of the sum.
            head = "SUBSTR(stat_key, 1, {}(stat_key) - 5)".format("CHAR_LENGTH" if self._mysql else "LENGTH")
            renamed = f"CONCAT({head}, 'sum')" if self._mysql else f"{head} || 'sum'"
            return f"CASE WHEN stat_key LIKE '%:count' THEN {renamed} ELSE stat_key END"
        return self.sql.dimension(dimension)

    def filters(self, table: Table) -> list[str]:
        """The conditions that this table has the columns for."""
        conditions = []
        for condition in self.where:
            if column_of(condition.name) in table.columns:
                matches = self.sql.matches(condition.name, condition.values, condition.patterns)
                conditions.append(f"({matches}) IS NOT TRUE" if condition.negate else matches)
        return conditions

    def rows_of(self, source: Source) -> str:
        """A statement's FROM and WHERE."""
        conditions = [source.where(self.sql, self.keys), *self.filters(source.table)]
        if self.member:
            conditions.append(f"{self.term(self.member)} IS NOT NULL")
        if self.only_groups is not None:
            conditions.append(any_of(map(self._is_group, self.only_groups)))
        return f"FROM {source.table.name} WHERE {' AND '.join(conditions)}"

    def days_to_rank(self, sources: Sequence[Source]) -> Source | None:
        """The source that ranks players day by day, which needs no grouping unless two of its rows compare equal."""
        daily = self.runs and all(run.step == DAY for run in self.runs) and self._few_buckets()
        if daily and list(self.by) == ["uuid"] and len(self.keys) == 1 and self.measure.function != "unique":
            return next((source for source in sources if source.table is DAILY_UUIDS), None)
        return None

    def select(self, sources: Sequence[Source], top: int | None, width: float | None, limit: int) -> str:
        """Rows of the bucket, the dimensions, a distribution's total, and the value."""
        groups = self._names[: len(self.by) + bool(self.runs)]
        order = ", ".join(["value DESC", *groups[bool(self.runs) :]])
        if (top or self.measure.function == "unique") and (buckets := self._few_buckets()):
            # A bucket by itself needs no window function, and mostly has one source, so no second grouping.
            best = f" ORDER BY {order} LIMIT {top}" if top else ""
            selects = [
                f"SELECT * FROM ({replace(self, runs=[bucket])._totals(inside, width)}{best}) AS bucket"
                for bucket in buckets
                if (inside := [part for source in sources if (part := source.within(bucket.start, bucket.stop)).spans])
            ]
            return "\nUNION ALL\n".join(selects) + f"\nLIMIT {limit}"
        select = self._totals(sources, width)
        if top is None:
            return f"{select}\nLIMIT {limit}"
        if not self.runs:
            return f"{select}\nORDER BY {order} LIMIT {min(top, limit)}"
        ranked = f"SELECT totals.*, ROW_NUMBER() OVER (PARTITION BY g0 ORDER BY {order}) AS place"
        return (
            f"SELECT {', '.join(groups)}, value FROM ({ranked} FROM (\n{select}\n) AS totals) AS ranked"
            f"\nWHERE place <= {top} LIMIT {limit}"
        )

    @property
    def _mysql(self) -> bool:
        return self.sql.dialect is MYSQL

    @property
    def _names(self) -> list[str]:
        """Of the bucket, the dimensions and the member, as far as there are any."""
        return [f"g{number}" for number in range(bool(self.runs) + len(self.dimensions))]

    def _few_buckets(self) -> list[Run]:
        runs = self.runs or ()
        count = bucket_count(runs)
        listed = len(self.keys) + sum(len(condition.values) for condition in self.where)
        if count > _FEW_BUCKETS or count * listed > 20 * _FEW_BUCKETS:
            return []
        return [Run(start, start + run.step, run.step) for run in runs for start in range(*run)]

    def _totals(self, sources: Sequence[Source], width: float | None) -> str:
        function, names = self.measure.function, self._names
        table = sources[0].table
        if len(sources) == 1 and table is DAILY_UUIDS and self.rows_are_groups:
            value = self._value({name: name for name in self._partials(table)}, "")
            return _select(
                [*map("{} AS {}".format, self._terms(table), names), f"{value} AS value"], self.rows_of(sources[0])
            )
        if len(sources) == 1 and not self.reads_single_values:
            counted = self.term(self.measure.argument) if function == "unique" else ""
            value = self._value(self._partials(table), counted)
            select = self._grouped(self._terms(table), [f"{value} AS value"], self.rows_of(sources[0]))
        else:
            parts = "\n  UNION ALL\n".join(f"  {self._branch(source, width)}" for source in sources)
            merged = {name: f"{MERGES.get(name, 'SUM')}({name})" for name in self._partials(table)}
            terms = [f"parts.{name}" for name in [*names, *(["item"] if function == "values" else [])]]
            select = (
                self._percentile(parts, names)
                if function == "percentile"
                else self._grouped(terms, [f"{self._value(merged, 'item')} AS value"], f"FROM (\n{parts}\n) AS parts")
            )
        if not self.member:
            return select
        members = f"FROM (\n{select}\n) AS members WHERE value IS NOT NULL"
        totals = f"SELECT {', '.join([*names[:-1], self._binned('value', width)])} AS total {members}"
        return _by_position([*names[:-1], "total"], ["COUNT(*) AS value"], f"FROM ({totals}) AS totals")

    def _terms(self, table: Table) -> list[str]:
        return [*self.group_terms(table), *([self.term(self.member)] if self.member else [])]

    def _partials(self, table: Table) -> dict[str, str]:
        if self.measure.function != "weighted":
            return {name: partial(self.sql, table, name) for name in _PARTIALS.get(self.measure.function, ())}
        value = "numeric_value" if "numeric_value" in table.columns else "value_sum"
        return {
            name: f"SUM(CASE WHEN stat_key LIKE '%:{part}' THEN {value} END)"
            for part, name in (("sum", "value_sum"), ("count", "weight"))
        }

    def _value(self, partials: Mapping[str, str], counted: str) -> str:
        function, aggregates = self.measure.function, list(partials.values())
        if function == "unique":
            return f"COUNT(DISTINCT {counted})"
        return _FORMULAS.get(function, "{}").format(*aggregates)

    def _branch(self, source: Source, width: float | None) -> str:
        """One source's part of a union, with `_names`' terms and perhaps one more as `item`."""
        function, terms, rows = self.measure.function, self._terms(source.table), self.rows_of(source)
        if function != "percentile":
            terms = [f"CAST({term} AS BINARY)" if at in self._as_bytes else term for at, term in enumerate(terms)]
        if function == "unique":
            terms.append(self.term(self.measure.argument))
        elif self.reads_single_values:
            terms.append(self._binned("numeric_value", width if function == "values" else None))
            rows += " AND numeric_value IS NOT NULL"
        shown = list(map("{} AS {}".format, terms, [*self._names, "item"]))
        partials = self._partials(source.table)
        by_player = source.table in (HOURLY_UUIDS, DAILY_UUIDS) and "uuid" in self.dimensions
        has_few_repeats = function == "unique" or (by_player and function != "weighted")
        if has_few_repeats and sum(stop - start for start, stop in source.spans) <= DAY:
            return _select([*shown, *partials], rows)
        return _by_position(shown, [f"{aggregate} AS {name}" for name, aggregate in partials.items()], rows)

    @property
    def _as_bytes(self) -> list[int]:
        """The places in `_names` of the text that is grouped as bytes, which MariaDB does three times as fast."""
        if not self._mysql or self.sql.collation != COLLATION:
            return []
        return [at for at, name in enumerate(self.dimensions, bool(self.runs)) if name == "uuid"]

    def _grouped(self, terms: Sequence[str], aggregates: Sequence[str], rows: str) -> str:
        """Group by `_names`' terms, and by one more as `item`."""
        shown, keys = [], []
        for at, (term, name) in enumerate(zip(terms, [*self._names, "item"], strict=False)):
            as_bytes = at in self._as_bytes
            text = f"CONVERT(MIN({term}) USING utf8mb4) COLLATE {COLLATION}" if as_bytes else term
            shown.append(f"{text} AS {name}")
            keys.append(f"CAST(RTRIM({term}) AS BINARY)" if as_bytes else str(at + 1))
        return _select([*shown, *aggregates], rows, keys)

    def _percentile(self, parts: str, groups: Sequence[str]) -> str:
        """The exact value at the nearest rank."""
        within = f"PARTITION BY {', '.join(groups)}" if groups else ""
        ranks = (
            f"SELECT parts.*, SUM(value_count) OVER ({within} ORDER BY item) AS reached,"
            f" SUM(value_count) OVER ({within}) AS everything FROM (\n{parts}\n) AS parts"
        )
        # The slack keeps 0.07 * 100 = 7.000000000000001 at rank 7.
        enough = f"reached >= everything * {self.measure.fraction * (1 - 1e-12):.17e}"
        return _by_position(groups, ["MIN(item) AS value"], f"FROM ({ranks}) AS ranks WHERE {enough}")

    def _binned(self, value: str, width: float | None) -> str:
        if width is None:
            return value
        # The slack keeps 0.3 / 0.1 = 2.9999999999999996 in the bin of 0.3.
        steps = f"{value} / {width:.17e} + 1e-9"
        floor = (
            f"FLOOR({steps})" if self._mysql else f"(CAST({steps} AS INTEGER) - ({steps} < CAST({steps} AS INTEGER)))"
        )
        return f"{floor} * {width:.17e}"

    def _is_group(self, group: Sequence[Value]) -> str:
        return " AND ".join(
            f"{self.term(name)} IS NULL"
            if value is None
            else f"{self.term(name)} = {value if name in CHUNKS else self.sql.text(str(value))}"
            for name, value in zip(self.by, group, strict=True)
        )


def _by_position(groups: Sequence[str], aggregates: Sequence[str], rows: str) -> str:
    return _select([*groups, *aggregates], rows, [str(position + 1) for position in range(len(groups))])


def _select(columns: Sequence[str], rows: str, groups: Sequence[str] = ()) -> str:
    return f"SELECT {', '.join(columns)} {rows}" + (f" GROUP BY {', '.join(groups)}" if groups else "")
