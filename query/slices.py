"""The rows that a question is about, and the SQL that sums them up. No I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spystats.db.dialect import MYSQL
from spystats.db.expressions import CHUNKS, Expressions, any_of, column_of
from spystats.db.tables import Table
from spystats.query.calendar import Run
from spystats.query.description import Filter, Value
from spystats.query.measures import Measure
from spystats.query.sources import LATEST_TIME_DIGITS, LATEST_VALUE_AT, MERGES, Source, bucket_start, partial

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

    @property
    def columns(self) -> set[str]:
        """What a table needs in order to answer."""
        names = [*self.by, *(condition.name for condition in self.where), *filter(None, [self.member])]
        names += [self.measure.argument] if self.measure.function == "unique" else []
        single = ["numeric_value"] if self.reads_single_values else []
        return {*map(column_of, names), *single, *_PARTIALS.get(self.measure.function, ())}

    @property
    def reads_single_values(self) -> bool:
        return self.measure.reads == "rows" and self.measure.function in ("percentile", "values")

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

    def select(self, sources: Sequence[Source], top: int | None, width: float | None, limit: int) -> str:
        """Rows of the bucket, the dimensions, a distribution's total, and the value."""
        groups = [f"g{number}" for number in range(len(self.by) + bool(self.runs))]
        inner = [*groups, *(["member"] if self.member else [])]
        function = self.measure.function
        parts = "\n  UNION ALL\n".join(self._branch(source, inner, width) for source in sources)
        if function == "percentile":
            select = self._percentile(parts, inner)
        else:
            inner += ["item"] if function == "values" else []
            select = _grouped(inner, [f"{self._value} AS value"], f"FROM (\n{parts}\n) AS parts")
        if self.member:
            members = f"FROM (\n{select}\n) AS members WHERE value IS NOT NULL"
            totals = f"SELECT {', '.join([*groups, self._binned('value', width)])} AS total {members}"
            select = _grouped([*groups, "total"], ["COUNT(*) AS value"], f"FROM ({totals}) AS totals")
        if top is None:
            return f"{select}\nLIMIT {limit}"
        order = ", ".join(["value DESC", *groups[bool(self.runs) :]])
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
    def _value(self) -> str:
        time, value = f"SUBSTR(MAX(latest), 1, {LATEST_TIME_DIGITS})", f"SUBSTR(MAX(latest), {LATEST_VALUE_AT})"
        if special := {
            "avg": "SUM(value_sum) / NULLIF(SUM(value_count), 0)",
            "weighted": "SUM(value_sum) / NULLIF(SUM(weight), 0)",
            "last": f"{value} + 0e0",
            "last_time": f"{time} + 0",
            "unique": "COUNT(DISTINCT item)",
        }.get(self.measure.function):
            return special
        [name] = _PARTIALS[self.measure.function]
        return f"{MERGES[name]}({name})"

    def _branch(self, source: Source, names: Sequence[str], width: float | None) -> str:
        table, function = source.table, self.measure.function
        terms = [*self.group_terms(table), *([self.term(self.member)] if self.member else [])]
        rows = self.rows_of(source)
        if function == "unique":
            terms.append(self.term(self.measure.argument))
        elif self.reads_single_values:
            terms.append(self._binned("numeric_value", width if function == "values" else None))
            rows += " AND numeric_value IS NOT NULL"
        partials = [f"{partial(self.sql, table, name)} AS {name}" for name in _PARTIALS.get(function, ())]
        if function == "weighted":
            value = "numeric_value" if "numeric_value" in table.columns else "value_sum"
            partials = [
                f"SUM(CASE WHEN stat_key LIKE '%:{part}' THEN {value} END) AS {name}"
                for part, name in (("sum", "value_sum"), ("count", "weight"))
            ]
        named = [f"{term} AS {name}" for term, name in zip(terms, [*names, "item"], strict=False)]
        return "  " + _grouped(named, partials, rows)

    def _percentile(self, parts: str, groups: Sequence[str]) -> str:
        """The exact value at the nearest rank."""
        within = f"PARTITION BY {', '.join(groups)}" if groups else ""
        ranks = (
            f"SELECT parts.*, SUM(value_count) OVER ({within} ORDER BY item) AS reached,"
            f" SUM(value_count) OVER ({within}) AS everything FROM (\n{parts}\n) AS parts"
        )
        # The slack keeps 0.07 * 100 = 7.000000000000001 at rank 7.
        enough = f"reached >= everything * {self.measure.fraction * (1 - 1e-12):.17e}"
        return _grouped(groups, ["MIN(item) AS value"], f"FROM ({ranks}) AS ranks WHERE {enough}")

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


def _grouped(groups: Sequence[str], aggregates: Sequence[str], rows: str) -> str:
    positions = ", ".join(str(position + 1) for position in range(len(groups)))
    return f"SELECT {', '.join([*groups, *aggregates])} {rows}" + (f" GROUP BY {positions}" if groups else "")
