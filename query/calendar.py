"""Calendar buckets in any time zone. Instants are Unix seconds."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from spystats.query.errors import QueryError
from spystats.sdk.errors import excerpt
from spystats.sdk.fields import Duration
from spystats.sdk.settings import suggestion

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_SECONDS = {"second": 1, "minute": 60, "hour": HOUR, "day": DAY, "week": WEEK}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_EPOCH = datetime(1970, 1, 1)
_FIRST_MONDAY = 4 * DAY
# No zone has changed its clocks and changed them back within this time.
_STEADY = 5 * DAY
_OFFSET = re.compile(r"(?:UTC)?([-+ ])([01]?\d):?([0-5]\d)?")


def zone(name: str) -> tzinfo:
    """An IANA name such as `Europe/Berlin`, or an offset such as `+05:30`."""
    if name.upper() in ("UTC", "Z"):
        return UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(hours), minutes=int(minutes or 0)) * (-1 if sign == "-" else 1))
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, zoneinfo.available_timezones())
        hint = hint if hint.endswith("?") else '; expected a name such as "Europe/Berlin"'
        raise QueryError(f"unknown time zone {excerpt(name)}{hint}") from None


class Run(NamedTuple):
    """Neighbouring buckets of one length."""

    start: int
    stop: int
    step: int


def bucket_count(runs: Iterable[Run]) -> int:
    return sum((stop - start) // step for start, stop, step in runs)


class Calendar:
    """Buckets that follow a zone's wall clock.

    `every` is a unit from "second" to "year", or a fixed step such as "15m" or 900. Steps of up to an hour
    keep a repeated hour apart; longer ones stretch and shrink when the clocks change.
    """

    def __init__(self, every: str | int, tz: str | tzinfo = "UTC", week_start: str = "monday") -> None:
        self.zone = zone(tz) if isinstance(tz, str) else tz
        if week_start.lower() not in WEEKDAYS:
            raise QueryError(f"unknown weekday {excerpt(week_start)}{suggestion(week_start, WEEKDAYS)}")
        self._months = _MONTHS.get(str(every), 0)
        self._step = 0 if self._months else _step(every)
        self._origin = _FIRST_MONDAY + WEEKDAYS.index(week_start.lower()) * DAY if self._step % WEEK == 0 else 0

    def bounds(self, time: float) -> tuple[int, int]:
        """The start of the bucket that holds `time`, and of the next."""
        time = math.floor(time)
        offset = self._offset(time)
        if 0 < self._step <= HOUR:
            start = time - (time + offset) % self._step
            stop = start + self._step
            if self._offset(start) != offset:
                start = _first(start, time, lambda instant: self._offset(instant) == offset)
            if self._offset(stop) != offset:
                stop = _first(time, stop, lambda instant: self._offset(instant) != offset)
            return start, stop
        start, stop = self._wall_bounds(time + offset)
        while self._instant(stop) <= time:  # the clocks went back over a bucket's edge
            start, stop = self._wall_bounds(stop)
        return self._instant(start), self._instant(stop)

    def floor(self, time: float) -> int:
        return self.bounds(time)[0]

    def buckets(self, since: float, until: float) -> Iterator[tuple[int, int]]:
        """The bounds of each bucket that overlaps a half-open range."""
        for start, stop, step in self.runs(since, until):
            for first in range(start, stop, step):
                yield first, first + step

    def runs(self, since: float, until: float) -> list[Run]:
        """The same buckets in a few runs, found without visiting each."""
        runs: list[Run] = []
        while since < until:
            start, stop = self.bounds(since)
            step = stop - start
            if step == self._step and self._offset(start) == self._offset(stop):
                stop += self._steady_buckets(stop, until) * step
            if runs and runs[-1].step == step:
                start = runs.pop().start
            runs.append(Run(start, stop, step))
            since = stop
        return runs

    def local(self, time: float) -> datetime:
        return datetime.fromtimestamp(time, self.zone)

    def _steady_buckets(self, start: int, until: float) -> int:
        count = max(0, math.ceil((until - start) / self._step))
        if not isinstance(self.zone, timezone):
            count = min(count, _STEADY // self._step)
        while count and self._offset(start + count * self._step) != self._offset(start):
            count //= 2
        return count

    def _offset(self, time: int) -> int:
        return int((self.local(time).utcoffset() or timedelta()).total_seconds())

    def _wall_bounds(self, wall: int) -> tuple[int, int]:
        if self._step:
            start = wall - (wall - self._origin) % self._step
            return start, start + self._step
        day = _EPOCH + timedelta(seconds=wall)
        month = (day.year * 12 + day.month - 1) // self._months * self._months
        return _month_start(month), _month_start(month + self._months)

    def _instant(self, wall: int) -> int:
        """When the clocks first show `wall`, or jump past it."""
        shown = (_EPOCH + timedelta(seconds=wall)).replace(tzinfo=self.zone)
        first, second = int(shown.timestamp()), int(shown.replace(fold=1).timestamp())
        if first <= second:
            return first
        return _first(second, first, lambda instant: instant + self._offset(instant) >= wall)


def _first(low: int, high: int, reached: Callable[[int], bool]) -> int:
    return low + bisect_left(range(low, high), True, key=reached)


def _month_start(month: int) -> int:
    return (date(month // 12, month % 12 + 1, 1) - _EPOCH.date()).days * DAY


def _step(every: str | int) -> int:
    try:
        seconds = _SECONDS.get(str(every)) or Duration(int(every) if str(every).isdecimal() else every)
    except ValueError:
        seconds = 0
    if not 1 <= seconds <= 3660 * DAY or seconds % 1:
        units = ", ".join([*_SECONDS, *_MONTHS])
        raise QueryError(f'every: expected {units} or whole seconds such as "15m", not {excerpt(every)}')
    return int(seconds)
