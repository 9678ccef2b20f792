"""Caching an application's own figures by time bucket, and reducing the buckets to longer periods."""

import time
from collections.abc import Awaitable, Iterable
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Self

from spystats.client.asynchronous import in_thread, settled
from spystats.client.cache import Bucket, Cache
from spystats.client.moments import Moment, seconds, unambiguous
from spystats.client.plain_data import from_data, to_data
from spystats.query import Calendar, QueryError
from spystats.query.calendar import bucket_count
from spystats.sdk import Duration

_MOST_BUCKETS = 1_000_000


class Span(NamedTuple):
    """From `start` up to, and without, `end`."""

    start: datetime
    end: datetime


@staticmethod  # type: ignore[misc]
def flatten(values: Iterable[Iterable[Any] | None]) -> list[Any]:
    """A reducer that joins the buckets' lists: `reduce = flatten`."""
    return [item for value in values if value is not None for item in value]


class CacheReduce:
    """Subclass it and write `value`. A closed bucket is computed once, and the current one on every call.

    A range covers the whole of each bucket that it overlaps.
    """

    bucket: str = "hour"
    """A unit from "second" to "year", or a step such as "15m"."""
    tz: str = "UTC"
    week_start: str = "monday"
    settle: float | str = "2m"
    """How long after its end a bucket still counts as open, for data that arrives late."""
    cache: Cache | None = None
    """Default: in memory, for this class alone."""

    _own_cache: ClassVar[Cache]
    _arguments: object

    def __init_subclass__(cls) -> None:
        cls._own_cache = Cache()

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        object.__setattr__(self, "_arguments", [arguments, sorted(keywords.items())])
        return self

    def value(self, span: Span) -> Any:
        """One bucket's value, as plain data. It may be an `async def`, for the async forms."""
        raise NotImplementedError(f"{type(self).__name__} must define value(self, span)")

    def preload(self, span: Span) -> Awaitable[None] | None:
        """Called once before any `value`, with a span that holds all the buckets to compute."""
        return None

    def key(self) -> object:
        """What, besides the class, the values depend on. Default: the constructor's arguments."""
        return self._arguments

    def reduce(self, values: list[Any], /) -> Any:
        """A period's figure from its buckets' values, oldest first. Default: the sum of those that are not None."""
        return sum(value for value in values if value is not None)

    def all(self, since: Moment, until: Moment | None = None, *, recache: bool = False) -> Any:
        """One figure for a range, by default up to now. `recache` computes and stores every bucket again."""
        return self.reduce(self._values(self._buckets(since, until), recache))

    def by(
        self, every: str, since: Moment, until: Moment | None = None, *, recache: bool = False
    ) -> dict[datetime, Any]:
        """A figure for each period of the calendar, by its start."""
        periods, buckets = Calendar(every, self.tz, self.week_start), self._buckets(since, until)
        starts, period = [], None
        for start, stop in buckets:
            if period is None or start >= period[1]:
                period = periods.bounds(start)
            if stop > period[1]:
                raise QueryError(f'buckets of "{self.bucket}" do not fit into periods of "{every}"')
            starts.append(period[0])
        grouped: dict[int, list[Any]] = {}
        for start, value in zip(starts, self._values(buckets, recache), strict=True):
            grouped.setdefault(start, []).append(value)
        return {unambiguous(periods.local(start)): self.reduce(values) for start, values in grouped.items()}

    def by_hour(self, since: Moment, until: Moment | None = None, *, recache: bool = False) -> dict[datetime, Any]:
        return self.by("hour", since, until, recache=recache)

    def by_day(self, since: Moment, until: Moment | None = None, *, recache: bool = False) -> dict[datetime, Any]:
        return self.by("day", since, until, recache=recache)

    def by_week(self, since: Moment, until: Moment | None = None, *, recache: bool = False) -> dict[datetime, Any]:
        return self.by("week", since, until, recache=recache)

    def by_month(self, since: Moment, until: Moment | None = None, *, recache: bool = False) -> dict[datetime, Any]:
        return self.by("month", since, until, recache=recache)

    def by_year(self, since: Moment, until: Moment | None = None, *, recache: bool = False) -> dict[datetime, Any]:
        return self.by("year", since, until, recache=recache)

    aall = in_thread(all)
    aby = in_thread(by)
    aby_hour = in_thread(by_hour)
    aby_day = in_thread(by_day)
    aby_week = in_thread(by_week)
    aby_month = in_thread(by_month)
    aby_year = in_thread(by_year)

    def _buckets(self, since: Moment, until: Moment | None) -> list[Bucket]:
        calendar = Calendar(self.bucket, self.tz, self.week_start)
        first = seconds(since, calendar.zone)
        end = calendar.bounds(time.time())[1] if until is None else seconds(until, calendar.zone)
        if bucket_count(calendar.runs(first, end)) > _MOST_BUCKETS:
            raise QueryError(f"the range has more than {_MOST_BUCKETS} buckets")
        return list(calendar.buckets(first, end))

    def _values(self, buckets: list[Bucket], recache: bool) -> list[Any]:
        if not buckets:
            return []
        # Read before anything is computed: a bucket that closes meanwhile may have been seen incomplete.
        closed_until = time.time() - (Duration(self.settle) if self.settle else 0)
        cache, key = self.cache or self._own_cache, self._full_key()
        known = {} if recache else cache.load(key, buckets[0][0], buckets[-1][1])
        missing = [bucket for bucket in buckets if bucket not in known or bucket[1] > closed_until]
        local, computed = Calendar(self.bucket, self.tz).local, {}

        def span(start: int, stop: int) -> Span:
            return Span(unambiguous(local(start)), unambiguous(local(stop)))

        try:
            if missing:
                settled(self.preload(span(missing[0][0], missing[-1][1])))
            for bucket in missing:
                encoded = to_data(settled(self.value(span(*bucket))))
                # By way of its stored form, so that a first answer is the same as a later one.
                known[bucket] = from_data(encoded)
                if bucket[1] <= closed_until:
                    computed[bucket] = encoded
        finally:
            cache.store(key, computed)
        return [known[bucket] for bucket in buckets]

    def _full_key(self) -> str:
        own, key = type(self), self.key()
        try:
            return to_data([own.__module__, own.__qualname__, str(self.tz), key])
        except TypeError as error:
            raise TypeError(f"{own.__name__} needs a key() of plain data: {error}") from None
