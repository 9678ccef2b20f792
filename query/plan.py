"""Choosing, for each part of a range, the coarsest table that answers it rightly."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spystats.query.calendar import DAY, HOUR, Run

Span = tuple[int, int]

# Past this, a statement takes longer to parse than its rows take to read.
_MOST_SPANS = 800


class Coverage(NamedTuple):
    """What the rollups hold."""

    horizon: int = 0
    """They end here, so the newest daily row may cover only part of its day."""
    dirty: Sequence[int] = ()
    """Ascending hours before the horizon whose rollups are out of date."""
    days_from: int | None = None
    """For a rollup that has only whole days and lacks what is archived: where it begins."""


@dataclass
class Plan:
    daily: list[Span] = field(default_factory=list)
    hourly: list[Span] = field(default_factory=list)
    raw: list[Span] = field(default_factory=list)


def plan(start: int, stop: int, runs: Sequence[Run] | None, coverage: Coverage) -> Plan:
    """Cover a range so that no hour or day that is read whole crosses a bucket's edge."""
    chosen = Plan()
    covered = start
    only_days = coverage.days_from is not None
    horizon = floor_to(coverage.horizon, DAY) if only_days else coverage.horizon
    for low, high in _clean(max(start, coverage.days_from or 0), min(stop, horizon), coverage.dirty):
        for first, last, with_days in _segments(low, high, runs):
            first, last = ceil_to(first, HOUR), floor_to(last, HOUR)
            first_day, last_day = ceil_to(first, DAY), last if last == horizon else floor_to(last, DAY)
            if not with_days or first_day >= last_day:
                first_day = last_day = last
            if only_days:
                first, last = first_day, last_day
            if first >= last:
                continue
            _extend(chosen.raw, covered, first)
            _extend(chosen.hourly, first, first_day)
            _extend(chosen.daily, first_day, last_day)
            _extend(chosen.hourly, last_day, last)
            covered = last
            if max(len(chosen.raw), len(chosen.hourly), len(chosen.daily)) > _MOST_SPANS:
                return Plan(raw=[(start, stop)])
    _extend(chosen.raw, covered, stop)
    return chosen


def floor_to(time: float, step: int) -> int:
    return int(time // step * step)


def ceil_to(time: float, step: int) -> int:
    return -floor_to(-time, step)


def _clean(start: int, stop: int, dirty: Iterable[int]) -> Iterator[Span]:
    for hour in dirty:
        if start < min(hour, stop):
            yield start, min(hour, stop)
        start = max(start, hour + HOUR)
    if start < stop:
        yield start, stop


def _segments(low: int, high: int, runs: Sequence[Run] | None) -> Iterator[tuple[int, int, bool]]:
    """Stretches whose whole hours each lie in one bucket, and whether their whole days do too."""
    if runs is None:
        yield low, high, True
        return
    for start, stop, step in runs:
        first, last = max(start, low), min(stop, high)
        if first >= last or step < HOUR:
            continue
        if start % DAY == step % DAY == 0:
            yield first, last, True
        elif start % HOUR == step % HOUR == 0 and step < 2 * DAY:
            yield first, last, False
        elif step > HOUR:
            for edge in range(first - (first - start) % step, last, step):
                yield max(edge, first), min(edge + step, last), True


def _extend(spans: list[Span], start: int, stop: int) -> None:
    if start < stop:
        spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
