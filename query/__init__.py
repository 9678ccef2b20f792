"""Slicing, calendar buckets, rollups and retention. The engine is loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from spystats.query.calendar import Calendar
from spystats.query.description import Answer, Filter, KeyInfo, Query, Statement, bucket_time
from spystats.query.errors import QueryError, Unanswerable, UnknownKey

if TYPE_CHECKING:
    from spystats.query.engine import run_query
    from spystats.query.listing import list_keys

__all__ = [
    "Answer",
    "Calendar",
    "Filter",
    "KeyInfo",
    "Query",
    "QueryError",
    "Statement",
    "Unanswerable",
    "UnknownKey",
    "bucket_time",
    "list_keys",
    "run_query",
]

_LAZY = {"run_query": "engine", "list_keys": "listing"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
