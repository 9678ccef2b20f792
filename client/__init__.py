"""What an application imports: recording, tracked things, cached figures and middleware."""

from spystats.client.cache import Cache
from spystats.client.cache_reduce import CacheReduce, Span, flatten
from spystats.client.client import Client
from spystats.client.distributions import Distribution
from spystats.client.errors import Dropped, Unavailable
from spystats.client.middleware import AsgiMiddleware, WsgiMiddleware
from spystats.client.things.metrics import Average, Count, Last, Value
from spystats.client.things.periods import Available, Period
from spystats.client.things.series import Point
from spystats.client.things.thing import Thing
from spystats.client.timer import Timer
from spystats.query import QueryError, UnknownKey
from spystats.sdk import Bound, ConfigError, Rejected, SpystatsError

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
    "Unavailable",
    "UnknownKey",
    "Value",
    "WsgiMiddleware",
    "flatten",
]
