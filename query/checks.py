"""What can be said about a question before the database is asked."""

import re
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches

import msgspec

from spystats.db.expressions import CHUNKS, COLUMNS, TAG, is_tag
from spystats.query.calendar import zone
from spystats.query.description import Query
from spystats.query.errors import QueryError
from spystats.query.measures import check_aggregate
from spystats.sdk.errors import excerpt

_MOST_DIMENSIONS = 16
_MOST_FILTERS = 100
_MOST_OVERALL = 500


def check(query: Query) -> None:
    check_aggregate(query.agg)
    zone(query.tz)
    if len(query.by) > _MOST_DIMENSIONS or len(query.where) > _MOST_FILTERS:
        raise QueryError(f"a query may group by {_MOST_DIMENSIONS} names and have {_MOST_FILTERS} filters at most")
    for name, times in Counter(query.columns).items():
        if times > 1:
            raise QueryError(f"the answer would have two columns called {excerpt(name)}; a tag can be {TAG}{name}")
    for condition in query.where:
        if len(condition.patterns) > _MOST_FILTERS:
            raise QueryError(f"a filter may have {_MOST_FILTERS} patterns at most")
        for value in filter(None, condition.values if condition.name in CHUNKS else ()):
            if "," not in value and not re.fullmatch(r"\s*[-+]?\d+\s*", value):
                raise QueryError(f"{condition.name} is a whole number, not {excerpt(value)}")
    needs = {
        "top needs by, to say what is ranked": query.top and not query.by,
        "top can't be used with distribution": query.top and query.distribution,
        "overall needs top": query.overall and not query.top,
        f"with overall, top is {_MOST_OVERALL} at most": query.overall and (query.top or 0) > _MOST_OVERALL,
        "fill needs every": query.fill and not query.every,
        "bin needs distribution": query.bin and not query.distribution,
        "a distribution of values takes no agg": query.distribution == "value" and query.agg,
    }
    for problem in (problem for problem, found in needs.items() if found):
        raise QueryError(problem)


def with_columns(query: Query, columns: Mapping[str, str]) -> Query:
    """A tag that fills a column is stored, and so looked up, there."""
    columns = {"stat_key": "key", **columns}
    function, colon, counted = (query.agg or "").partition(":")
    return msgspec.structs.replace(
        query,
        by=tuple(columns.get(name, name) for name in query.by),
        where=tuple(msgspec.structs.replace(one, name=columns.get(one.name, one.name)) for one in query.where),
        agg=query.agg and function + colon + columns.get(counted, counted),
        distribution=columns.get(query.distribution or "", query.distribution),
    )


def near_columns(query: Query) -> dict[str, str]:
    """The query's tags whose names are nearly a column's, with that column."""
    names = [*query.by, *(condition.name for condition in query.where), query.distribution or ""]
    return {
        name: near[0]
        for name in [*names, (query.agg or "").partition(":")[2]]
        if is_tag(name) and not name.startswith(TAG)
        if (near := get_close_matches(name.lower(), [*COLUMNS, "label"], 1, 0.75))
    }
