"""SQL for dimensions, times and users' text, in either dialect and any charset of `spy_stats`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import msgspec

from spystats.db.database import Session
from spystats.db.dialect import MYSQL, Dialect, time_text
from spystats.db.tables import COLLATION, Table
from spystats.sdk.keys import shorten
from spystats.sdk.series import DIMENSIONS, TEXT_WIDTHS

COLUMNS = (*DIMENSIONS, "string_value")
CHUNKS = ("chunk_x", "chunk_z")
TAG = "tag:"

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LAST_TIMESTAMP = 2**31 - 1


def column_of(dimension: str) -> str:
    """The column that holds a dimension."""
    return "stat_key" if dimension == "key" else dimension if dimension in COLUMNS else "string_value"


def is_tag(dimension: str) -> bool:
    return dimension not in (*COLUMNS, "key", "label")


def any_of(conditions: Iterable[str]) -> str:
    listed = list(conditions)
    return f"({' OR '.join(listed)})" if len(listed) > 1 else listed[0] if listed else "1 = 0"


@dataclass(frozen=True)
class Expressions:
    dialect: Dialect
    collation: str = COLLATION
    """That of `spy_stats`, by which all text is compared and grouped."""

    @classmethod
    async def of(cls, session: Session) -> Self:
        if session.dialect is not MYSQL:
            return cls(session.dialect)
        [(collation,)] = await session.fetch("SELECT COLLATION(MAX(stat_key)) FROM spy_stats WHERE 1 = 0")
        return cls(MYSQL, collation)

    def dimension(self, name: str) -> str:
        if name == "label":
            return f"CASE WHEN {self._has_tags} THEN {self._tag('label')} ELSE string_value END"
        if is_tag(name):
            return f"CASE WHEN {self._has_tags} THEN {self._tag(name.removeprefix(TAG))} END"
        return column_of(name)

    def text(self, value: str) -> str:
        """A literal; NULL where the table's charset can't hold it, since comparing it would be an error."""
        quoted = self.dialect.quote(value)
        if value.isascii() or self._charset == "utf8mb4":
            return quoted
        stored = self._in_charset(f"CAST({quoted} AS CHAR)")
        return f"IF(CONVERT({stored} USING utf8mb4) COLLATE utf8mb4_bin = {quoted}, {stored}, NULL)"

    def among(self, expression: str, values: Iterable[str]) -> str:
        listed = ", ".join(map(self.text, values))
        return f"{expression} IN ({listed})" if listed else "1 = 0"

    def exactly_among(self, expression: str, values: Iterable[str]) -> str:
        """Whatever the collation folds together."""
        listed = list(values)
        among = self.among(expression, listed)
        if self.collation == COLLATION:
            return among
        binary = f"CONVERT({expression} USING utf8mb4) COLLATE {COLLATION}"
        return f"{among} AND {Expressions(self.dialect).among(binary, listed)}"

    def matches(self, dimension: str, values: Iterable[str | None], patterns: Iterable[str] = ()) -> str:
        """True for a row whose dimension has one of the values, or fits a pattern with `*`."""
        expression, values = self.dimension(dimension), list(values)
        # A column is never empty: it is NULL.
        null = None in values or ("" in values and not is_tag(dimension))
        conditions = [f"{expression} IS NULL"] if null else []
        given = [value for value in values if value is not None]
        if dimension in CHUNKS:
            if numbers := [str(int(value)) for value in given if re.fullmatch(r"\s*[-+]?\d{1,18}\s*", value)]:
                conditions.append(f"{expression} IN ({', '.join(numbers)})")
        elif given:
            width = TEXT_WIDTHS.get(dimension)
            conditions.append(self.among(expression, (shorten(value, width) if width else value for value in given)))
        return any_of([*conditions, *(self._fits(expression, pattern) for pattern in patterns)])

    def group_exactly(self, columns: Iterable[str]) -> list[str]:
        """GROUP BY terms that keep apart the text that a collation would fold. They are faster too."""
        return [f"CAST({name} AS BINARY)" if self.dialect is MYSQL and name not in CHUNKS else name for name in columns]

    def identity(self, expression: str) -> str:
        """Equal for the texts that GROUP BY takes as equal."""
        if self.dialect is not MYSQL:
            return expression
        return f"WEIGHT_STRING(IF({expression} = RTRIM({expression}), RTRIM({expression}), {expression}))"

    def unix_time(self, table: Table) -> str:
        return "unix_time" if "unix_time" in table.columns else self.seconds("stat_time")

    def hour(self, table: Table) -> str:
        time = self.unix_time(table)
        return f"{time} - {time} % 3600"

    def seconds(self, timestamp: str) -> str:
        if self.dialect is MYSQL:
            return f"UNIX_TIMESTAMP({timestamp})"
        return f"CAST(strftime('%s', {timestamp}) AS INTEGER)"

    def during(self, table: Table, start: int, stop: int) -> str:
        """A half-open range, in the form that the table's indexes serve."""
        if "unix_time" in table.columns:
            return f"unix_time >= {start} AND unix_time < {stop}"
        since = f"stat_time >= '{time_text(datetime.fromtimestamp(min(max(start, 1), _LAST_TIMESTAMP), UTC))}'"
        if stop > _LAST_TIMESTAMP:
            return since
        return f"{since} AND stat_time < '{time_text(datetime.fromtimestamp(max(stop, 1), UTC))}'"

    @property
    def _charset(self) -> str:
        return self.collation.partition("_")[0]

    @property
    def _has_tags(self) -> str:
        return "SUBSTR(string_value, 1, 1) = '{' AND JSON_VALID(string_value)"

    def _in_charset(self, expression: str) -> str:
        return f"CONVERT({expression} USING {self._charset}) COLLATE {self.collation}"

    def _tag(self, name: str) -> str:
        plain = _PLAIN_NAME.fullmatch(name)
        path = self.dialect.quote(f"$.{name if plain else msgspec.json.encode(name).decode()}")
        if self.dialect is MYSQL:
            return self._in_charset(f"JSON_UNQUOTE(JSON_EXTRACT(CONVERT(string_value USING utf8mb4), {path}))")
        if plain:
            return f"CAST(json_extract(string_value, {path}) AS TEXT)"
        # SQLite's paths have no escapes.
        return f"(SELECT CAST(value AS TEXT) FROM json_each(string_value) WHERE key = {self.dialect.quote(name)})"

    def _fits(self, expression: str, pattern: str) -> str:
        if self.dialect is MYSQL:
            like = re.sub(r"[%_|]", r"|\g<0>", pattern).replace("*", "%")
            return f"{expression} LIKE {self.text(like)} ESCAPE '|'"
        glob = re.sub(r"[?\[]", r"[\g<0>]", pattern)
        return f"{expression} GLOB {self.text(glob)}"
