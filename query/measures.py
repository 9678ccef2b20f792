"""What an aggregate means for each kind of key."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from spystats.query.description import KeyInfo, Query
from spystats.query.errors import QueryError, Unanswerable
from spystats.sdk.errors import excerpt
from spystats.sdk.keys import PERCENTILES, part_key
from spystats.sdk.settings import suggestion

AGGREGATES = ("sum", "avg", "min", "max", "last", "last_time", "count", "distinct")

_PERCENTILE = re.compile(r"p(100|\d\d?(?:\.\d+)?)")
_DEFAULTS = {"gauge": "avg", "observe": "avg", "distinct": "distinct"}
# The rows of an observation, asked for by their own key.
_PART_DEFAULTS = {"min": "min", "max": "max", **dict.fromkeys(PERCENTILES, "avg")}
# For observations: the parts to read, and what to do with their rows.
_FROM_PARTS = {
    "sum": (["sum"], "sum"),
    "count": (["count"], "sum"),
    "min": (["min"], "min"),
    "max": (["max"], "max"),
    "avg": (["sum", "count"], "weighted"),
    "last_time": (["count"], "last_time"),
}


class Measure(NamedTuple):
    """How some keys' value is worked out."""

    function: str
    """An aggregate of rows, "weighted", "percentile", "members", "unique" or "values"."""
    argument: str = ""
    """The percentile, or the dimension whose values are counted."""
    reads: Literal["rows", "observations", "members"] = "rows"

    @property
    def fraction(self) -> float:
        return float(self.argument) / 100

    @property
    def empty(self) -> int | None:
        """The value of a period without rows."""
        return 0 if self.function in ("sum", "count", "members", "unique", "values") else None


def check_aggregate(agg: str | None) -> None:
    if agg is None or agg in AGGREGATES or _PERCENTILE.fullmatch(agg) or re.fullmatch("distinct:.+", agg, re.DOTALL):
        return
    meant = {"median": "p50", "mean": "avg", "average": "avg", "total": "sum"}.get(agg, agg)
    hint = suggestion(meant, [*AGGREGATES, "p50", "p95", "p99", "distinct:uuid"])
    raise QueryError(f"unknown agg {excerpt(agg)}{hint}")


def measures(query: Query, keys: Sequence[KeyInfo]) -> dict[Measure, dict[str, str]]:
    """For each way of working out a value, the `stat_key`s to read and the name of each."""
    found: dict[Measure, dict[str, str]] = defaultdict(dict)
    for key in keys:
        measure, parts = _measure(query, key)
        for stored in [part_key(key.stat_key, part) for part in parts] or [key.stat_key]:
            found[measure][stored] = key.key
    if len(found) > 1 and "key" not in query.by:
        first, second, *_ = (excerpt(next(iter(names.values()))) for names in found.values())
        raise Unanswerable(f"{first} and {second} are of different kinds, so they make no one value; group by key")
    return found


def _measure(query: Query, key: KeyInfo) -> tuple[Measure, Iterable[str]]:
    observed = key.kind == "observe"
    if query.distribution == "value":
        return Measure("values", reads="observations" if observed else "rows"), ()
    agg = query.agg or _default(key)
    if percentile := _PERCENTILE.fullmatch(agg):
        return Measure("percentile", percentile[1], "observations" if observed else "rows"), ()
    if agg.startswith("distinct:"):
        return Measure("unique", agg.removeprefix("distinct:")), ["count"] if observed else []
    if agg == "distinct":
        if key.kind != "distinct":
            raise Unanswerable(f"{excerpt(key.key)} has no members to count; name a column, as in distinct:uuid")
        return Measure("members", reads="members"), ()
    if not observed:
        return Measure(agg), ()
    if agg not in _FROM_PARTS:
        raise Unanswerable(f"{excerpt(key.key)} keeps a summary of each window, and not its last observation")
    parts, function = _FROM_PARTS[agg]
    return Measure(function), parts


def _default(key: KeyInfo) -> str:
    if key.kind is None and ":" in key.key:
        return _PART_DEFAULTS.get(key.key.rpartition(":")[2], "sum")
    return _DEFAULTS.get(key.kind or "", "sum")
