"""Days, months and years, and the vectors that they are shown as."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from spystats.query import QueryError

Unit = Literal["day", "month", "year"]
Choice = int | Iterable[int]

SLOT_UNITS: dict[Unit, str] = {"day": "hour", "month": "day", "year": "month"}


class Period(NamedTuple):
    """A year, a month or a day."""

    year: int
    month: int | None = None
    day: int | None = None

    @classmethod
    def holding(cls, time: datetime, unit: Unit) -> "Period":
        return cls(time.year, None if unit == "year" else time.month, time.day if unit == "day" else None)

    @property
    def slots(self) -> int:
        """24 hours by the wall clock, the month's days, or 12 months."""
        if self.month is None:
            return 12
        return 24 if self.day else (self.end - self.first).days

    def slot(self, time: datetime) -> int:
        return time.hour if self.day else time.day - 1 if self.month else time.month - 1

    @property
    def first(self) -> date:
        return date(self.year, self.month or 1, self.day or 1)

    @property
    def end(self) -> date:
        """The day after the last."""
        if self.day:
            return self.first + timedelta(1)
        months = self.year * 12 + (self.month or 12)
        return date(months // 12, months % 12 + 1, 1)


class Periods:
    """Every combination of some years, months and days. None allows any."""

    def __init__(self, unit: Unit, year: Choice | None, month: Choice | None = None, day: Choice | None = None) -> None:
        self.unit = unit
        self._allowed = (
            _numbers("year", year, 1000, 9000),
            _numbers("month", month, 1, 12),
            _numbers("day", day, 1, 31),
        )

    @classmethod
    def named(cls, year: Choice, month: Choice | None, day: Choice | None) -> "Periods":
        """Of the finest unit that is given."""
        if day is not None and month is None:
            raise QueryError("a day needs its month")
        return cls("day" if day is not None else "month" if month is not None else "year", year, month, day)

    def __contains__(self, period: Period) -> bool:
        return all(allowed is None or part in allowed for part, allowed in zip(period, self._allowed, strict=True))

    def span(self) -> tuple[date | None, date | None]:
        """A half-open range that holds them all."""
        years, months, days = self._allowed
        if not years:
            return None, None
        first, last = Period(min(years), min(months or [1])), Period(max(years), max(months or [12]))
        if not (months and days):
            return first.first, last.end
        return first.first + timedelta(min(days) - 1), last.first + timedelta(max(days))


class Available(NamedTuple):
    """A period that has data."""

    period: Period
    metrics: tuple[str, ...]
    vectors: dict[str, list[float | None]] | None = None
    """By metric, if they were asked for."""


def _numbers(what: str, choice: Choice | None, least: int, most: int) -> frozenset[int] | None:
    if choice is None:
        return None
    numbers = set()
    for number in choice if isinstance(choice, Iterable) else [choice]:
        if not isinstance(number, int) or not least <= number <= most:
            raise QueryError(f"{what}: expected whole numbers from {least} to {most}, not {number!r}")
        numbers.add(number)
    return frozenset(numbers)
