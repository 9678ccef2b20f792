"""Time series: rows of `spy_stats`, read through the query engine."""

from collections import defaultdict
from datetime import datetime
from typing import Any, NamedTuple, Self

from spystats.client.asynchronous import in_thread
from spystats.client.distributions import plain
from spystats.client.moments import Moment, seconds, unambiguous
from spystats.client.things.periods import SLOT_UNITS, Choice, Period, Periods
from spystats.client.things.scope import Kind, Wanted, narrowed
from spystats.query import Calendar, Filter, Query, QueryError, bucket_time
from spystats.query.calendar import bucket_count
from spystats.query.things import ReadRows, Tags
from spystats.sdk import Bound, Rejected, keys, values
from spystats.sdk.operations import THING_TAG

Vector = list[float | None]

_MOST_FILLED = 1_000_000


class Point(NamedTuple):
    time: datetime
    """The start of a step, in the class's zone."""
    value: float


class Shape(NamedTuple):
    """One series metric of one class."""

    kind: Kind
    key: str
    stored_as: keys.Kind
    agg: str
    step: str
    calendar: Calendar
    by_id: dict[str, Any]
    """The series of the things in use, each with its handle."""


class Series:
    """The reads. A step that nothing was written to has no point, and nothing carries over to the next."""

    __slots__ = ("_shape", "_tags", "_thing")

    def __init__(self, shape: Shape, thing: str | None, tags: Tags | None = None) -> None:
        self._shape = shape
        self._thing = thing
        self._tags = tags

    def latest(self, at: Moment | None = None, *, fresh: bool = True) -> Point | None:
        """The last point of all, or the last at or before a time."""
        until = None if at is None else self._bounds(at)[1]
        times = [row["value"] for row in self._rows(fresh, agg="last_time", until=until) if row["value"] is not None]
        if not times:
            return None
        return next(iter(self._points(self._shape.step, *self._bounds(times[0]), fresh=False)), None)

    def exact(self, at: Moment, *, fresh: bool = True) -> float | None:
        """The value of the step that holds a time."""
        return self._figure(*self._bounds(at), fresh)

    def range(
        self, first: Moment, last: Moment, *, fill: bool = False, fresh: bool = True
    ) -> dict[datetime, float | None]:
        """The steps from one time to another, both included. `fill` adds empty ones: 0 for counts, else None."""
        since, until = self._bounds(first)[0], self._bounds(last)[1]
        if since >= until:
            return {}
        filled: dict[datetime, float | None] = {}
        if fill:
            calendar = self._shape.calendar
            if bucket_count(calendar.runs(since, until)) > _MOST_FILLED:
                raise QueryError(f"the range has more than {_MOST_FILLED} steps to fill")
            filled = {unambiguous(calendar.local(start)): self._nothing for start, _ in calendar.buckets(since, until)}
        filled.update(self._points(self._shape.step, since, until, fresh))
        return filled

    def all(self, *, fresh: bool = True) -> dict[datetime, float]:
        return dict(self._points(self._shape.step, None, None, fresh))

    def total(self, first: Moment | None = None, last: Moment | None = None, *, fresh: bool = True) -> float | None:
        """One figure for all time, or for a range of steps: the sum, the average or the last value."""
        since, until = (
            None if first is None else self._bounds(first)[0],
            None if last is None else self._bounds(last)[1],
        )
        figure = (
            None if since is not None and until is not None and since >= until else self._figure(since, until, fresh)
        )
        return self._nothing if figure is None else figure

    def vector(self, year: int, month: int | None = None, day: int | None = None, *, fresh: bool = True) -> Vector:
        """A year by month, a month by day, or a day by hour. Empty if the period has no data."""
        return self.vectors(year, month, day, fresh=fresh).get(Period(year, month, day), [])

    def vectors(
        self, year: Choice, month: Choice | None = None, day: Choice | None = None, *, fresh: bool = True
    ) -> dict[Period, Vector]:
        """The vector of each combination of these years, months and days that has data."""
        return self._vectors(Periods.named(year, month, day), fresh)

    alatest = in_thread(latest)
    aexact = in_thread(exact)
    arange = in_thread(range)
    aall = in_thread(all)
    atotal = in_thread(total)
    avector = in_thread(vector)
    avectors = in_thread(vectors)

    @property
    def _nothing(self) -> float | None:
        return 0 if self._shape.stored_as == "count" else None

    def _periods(self, periods: Periods, fresh: bool) -> list[Period]:
        found = (
            Period.holding(time, periods.unit) for time, _ in self._points(periods.unit, *self._span(periods), fresh)
        )
        return [period for period in found if period in periods]

    def _vectors(self, periods: Periods, fresh: bool) -> dict[Period, Vector]:
        vectors: dict[Period, Vector] = {}
        starts: dict[tuple[Period, int], float] = {}
        every = SLOT_UNITS[periods.unit]
        for time, value in self._points(every, *self._span(periods), fresh):
            if (period := Period.holding(time, periods.unit)) in periods:
                slot, at = period.slot(time), time.timestamp()
                vector = vectors.get(period) or vectors.setdefault(period, [self._nothing] * period.slots)
                if (start := starts.setdefault((period, slot), at)) == at:
                    vector[slot] = value
                else:  # the clocks went back, so two hours share the slot
                    vector[slot] = self._figure(start, Calendar(every, self._shape.kind.zone).bounds(at)[1], False)
        return vectors

    def _span(self, periods: Periods) -> tuple[float | None, float | None]:
        since, until = (None if day is None else seconds(day, self._shape.kind.zone) for day in periods.span())
        return since, until

    def _bounds(self, moment: Moment) -> tuple[int, int]:
        return self._shape.calendar.bounds(seconds(moment, self._shape.kind.zone))

    def _figure(self, since: float | None, until: float | None, fresh: bool) -> float | None:
        # Grouped, since otherwise no rows would look like a sum of 0.
        by = (THING_TAG,) if self._shape.agg == "last" else ("key",)
        found = [row["value"] for row in self._rows(fresh, since=since, until=until, by=by) if row["value"] is not None]
        return plain(sum(found)) if found else None

    def _points(self, every: str, since: float | None, until: float | None, fresh: bool) -> list[Point]:
        # Across things, a last value is the sum of each thing's own.
        by = (THING_TAG,) if self._shape.agg == "last" and self._thing is None else ()
        sums: dict[datetime, float] = defaultdict(float)
        for row in self._rows(fresh, every=every, since=since, until=until, by=by):
            if row["value"] is not None:
                sums[bucket_time(row)] += row["value"]
        zone = self._shape.kind.zone
        return [Point(unambiguous(time.astimezone(zone)), plain(value)) for time, value in sums.items()]

    def _rows(self, fresh: bool, *, agg: str | None = None, **options: Any) -> list[dict[str, Any]]:
        shape, kind = self._shape, self._shape.kind
        for end in ("since", "until"):
            if options.get(end) is not None:
                options[end] = min(max(options[end], 0), values.LATEST_TIME + 1)
        if options.get("since") is not None and options["since"] == options.get("until"):
            return []
        query = Query(
            (shape.key,),
            where=(
                Filter(THING_TAG, (None,), negate=True) if self._thing is None else Filter(THING_TAG, (self._thing,)),
            ),
            agg=agg or shape.agg,
            kind=shape.stored_as,
            missing_ok=True,
            tz=kind.tz,
            week_start=kind.week_start,
            **options,
        )
        rows: list[dict[str, Any]] = kind.client.read(ReadRows(query, kind.name, self._tags or {}), fresh=fresh)
        return rows


class SeriesAcross(Series):
    """A series across all things of a class, or those with some tags.

    Counts and last values are summed, and an average is that of all the things' values together.
    """

    def tagged(self, /, *names: str, **valued: Wanted) -> Self:
        """Only the things that have all these tags now. A list allows any of its values."""
        return type(self)(self._shape, None, narrowed(self._tags or {}, names, valued))


class _Written(Series):
    __slots__ = ("_bound",)

    def __init__(self, shape: Shape, thing: str) -> None:
        super().__init__(shape, thing)
        self._bound: Bound | None = None

    def _bind(self) -> Bound:
        kind = self._shape.kind
        self._bound = kind.client.bind_thing(self._shape.key, self._thing or "", kind.is_uuid)
        return self._bound

    def _write(self, value: float, time: Moment | None, sign: int = 1) -> None:
        shape = self._shape
        try:
            value = value if sign == 1 else -values.number(value)
            at = None if time is None else seconds(time, shape.kind.zone)
        except Rejected as error:
            return shape.kind.client.reject(f"{shape.key}: {error}")
        getattr(self._bound or self._bind(), shape.stored_as)(value, at)


class CountSeries(_Written):
    __slots__ = ()

    def incr(self, by: float = 1, time: Moment | None = None) -> None:
        if time is None:
            (self._bound or self._bind()).count(by)
        else:
            self._write(by, time)

    def decr(self, by: float = 1, time: Moment | None = None) -> None:
        self._write(by, time, -1)


class LevelSeries(_Written):
    __slots__ = ()

    def set(self, value: float, time: Moment | None = None) -> None:
        """Adds to the step's average, or becomes its last value."""
        self._write(value, time)
