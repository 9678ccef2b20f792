"""What an application imports. All but the client itself is loaded on first use."""

from importlib import import_module
from typing import TYPE_CHECKING

from spystats.client.client import Client
from spystats.client.errors import Dropped, Unavailable
from spystats.client.timer import Timer
from spystats.sdk import Bound, ConfigError, Rejected, SpystatsError

if TYPE_CHECKING:
    from spystats.client.cache import Cache
    from spystats.client.cache_reduce import CacheReduce, Span, flatten
    from spystats.client.distributions import Distribution
    from spystats.client.middleware import AsgiMiddleware, WsgiMiddleware
    from spystats.client.things.metrics import Average, Count, Last, Value
    from spystats.client.things.periods import Available, Period
    from spystats.client.things.series import Point
    from spystats.client.things.thing import Thing
    from spystats.query import QueryError, Unanswerable, UnknownKey

__all__ = [
    "AsgiMiddleware",
    "Available",
    "Average",
    "Bound",
    "Cache",
    "CacheReduce",
    "Client",
    "ConfigError",
    "Count",
    "Distribution",
    "Dropped",
    "Last",
    "Period",
    "Point",
    "QueryError",
    "Rejected",
    "Span",
    "SpystatsError",
    "Thing",
    "Timer",
    "Unanswerable",
    "Unavailable",
    "UnknownKey",
    "Value",
    "WsgiMiddleware",
    "flatten",
]

_LAZY = {
    "client.cache": ("Cache",),
    "client.cache_reduce": ("CacheReduce", "Span", "flatten"),
    "client.distributions": ("Distribution",),
    "client.middleware": ("AsgiMiddleware", "WsgiMiddleware"),
    "client.things.metrics": ("Average", "Count", "Last", "Value"),
    "client.things.periods": ("Available", "Period"),
    "client.things.series": ("Point",),
    "client.things.thing": ("Thing",),
    "query": ("QueryError", "Unanswerable", "UnknownKey"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(import_module(f"spystats.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
