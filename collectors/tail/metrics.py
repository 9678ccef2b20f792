"""Turning the fields of lines into events."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress, repeat
from typing import Any, Literal

from spystats.collectors.tail.formats import Columns
from spystats.sdk import Bound, ConfigError, Recorder, Rejected, Settings
from spystats.sdk.errors import excerpt
from spystats.sdk.series import Series
from spystats.sdk.tally import Observations, Tally
from spystats.sdk.values import MAX_VALUE, number, text

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_NO_VALUE = frozenset((None, "", "-"))
_MOST_SERIES_BYTES = 4 * 2**20


class Metric(Settings):
    """One event for each line that fits."""

    key: str
    """The event's key. `{field}` in it stands for that field's text."""
    kind: Literal["count", "gauge", "observe", "distinct", "total", "record"] = "count"
    """The verb."""
    value: str | None = None
    """The field with the number, or with the member for "distinct". A line with none, "" or "-" is passed over."""
    scale: float = 1
    """Multiplies the number: 1000 turns seconds into milliseconds."""
    by: list[str] | dict[str, str] = []
    """Fields to slice by, or a table of `name = "field"`. `label` and dimensions fill their column; others are tags."""
    where: dict[str, re.Pattern[str]] = {}
    """Only lines in which each of these fields matches its regular expression as a whole."""
    pattern: re.Pattern[str] | None = None
    """In place of the collector's pattern, for a log with several kinds of line."""
    unit: str | None = None
    """The unit, for the catalogue."""
    description: str | None = None
    """What the key means, for the catalogue."""

    def validate(self) -> None:
        if self.value is None and self.kind not in ("count", "record"):
            raise ConfigError(f'the kind "{self.kind}" needs a "value"')
        if not abs(self.scale) <= MAX_VALUE:
            raise ConfigError('key "scale": expected a finite number')

    @cached_property
    def slices(self) -> dict[str, str]:
        return self.by if isinstance(self.by, dict) else {field: field for field in self.by}

    @cached_property
    def series_fields(self) -> list[str]:
        return list(dict.fromkeys([*self.slices.values(), *_PLACEHOLDER.findall(self.key)]))

    @property
    def fields(self) -> set[str]:
        return {*self.series_fields, *self.where, *([self.value] if self.value else [])}


class MetricWriter:
    """Lines of one series and window are gathered first, since a log has many lines and few series."""

    def __init__(self, metric: Metric, out: Recorder) -> None:
        self._metric = metric
        self._out = out
        self._series: dict[tuple[Any, ...], Series | None] = {}
        self._series_bytes = 0

    def write(self, columns: Columns, times: list[float], starts: list[float], reject: Callable[..., None]) -> None:
        """`starts` are the windows of `times`."""
        metric = self._metric
        values = columns[metric.value] if metric.value else None
        gathered = metric.kind in ("count", "observe")
        dated = zip(starts if gathered else times, *(columns[field] for field in metric.series_fields), strict=True)
        tests = [_matching(pattern, columns[field]) for field, pattern in metric.where.items()]
        if values is not None and not _NO_VALUE.isdisjoint(values):
            tests.append([value not in _NO_VALUE for value in values])
        groups: Iterable[tuple[Any, ...]] = dated
        if tests:
            wanted = list(map(all, zip(*tests, strict=True))) if len(tests) > 1 else tests[0]
            groups, values = compress(groups, wanted), values and list(compress(values, wanted))
        if values is not None and metric.kind != "distinct":
            groups, values = self._with_numbers(groups, values, reject)
        if gathered:
            self._gather(groups, values, reject)
            return
        for (time, *fields), value in zip(groups, repeat(None) if values is None else values, strict=False):
            if series := self._series_for(tuple(fields), 1, reject):
                getattr(Bound(self._out, series), metric.kind)(value, time)

    def _with_numbers(
        self, groups: Iterable[tuple[Any, ...]], values: list[Any], reject: Callable[..., None]
    ) -> tuple[Iterable[tuple[Any, ...]], list[float]]:
        scale = self._metric.scale
        try:
            numbers = list(map(float, values)) if scale == 1 else [float(value) * scale for value in values]
            if sum(map(abs, numbers)) <= MAX_VALUE:  # false with a NaN too
                return groups, numbers
        except (ValueError, OverflowError):
            pass
        usable, numbers = [], []
        for group, value in zip(groups, values, strict=True):
            try:
                numbers.append(number(float(value) * scale))
                usable.append(group)
            except (ValueError, OverflowError, Rejected):
                reject(f"{self._metric.value} is {excerpt(value)}, not a number such as 1234.5")
        return usable, numbers

    def _gather(
        self, groups: Iterable[tuple[Any, ...]], numbers: Sequence[float] | None, reject: Callable[..., None]
    ) -> None:
        by_group: dict[tuple[Any, ...], list[float]] = defaultdict(list)
        if numbers is None:
            sizes: dict[tuple[Any, ...], int] = Counter(groups)
        else:
            for group, value in zip(groups, numbers, strict=True):
                by_group[group].append(value)
            sizes = {group: len(values) for group, values in by_group.items()}
        tallies: dict[float, Tally] = {}
        for group, events in sizes.items():
            if series := self._series_for(group[1:], events, reject):
                if (tally := tallies.get(group[0])) is None:
                    tally = tallies[group[0]] = Tally(group[0])
                tally.events += events
                if self._metric.kind == "observe":
                    tally.observations.setdefault(series, Observations()).values += array("d", by_group[group])
                else:
                    amount = events if numbers is None else sum(by_group[group])
                    tally.counts[series] = tally.counts.get(series, 0.0) + amount
        for tally in tallies.values():
            self._out.merge(tally)

    def _series_for(self, fields: tuple[Any, ...], events: int, reject: Callable[..., None]) -> Series | None:
        try:
            series = self._series[fields]
        except KeyError:
            try:
                series = self._new_series(dict(zip(self._metric.series_fields, fields, strict=True)))
            except Rejected as error:
                reject(f"{self._metric.key}: {error}", events)
                return None
            if self._series_bytes > _MOST_SERIES_BYTES:
                self._series, self._series_bytes = {}, 0
            self._series[fields] = series
            self._series_bytes += 200 + len(series or b"") + sum(len(str(field)) for field in fields)
        if series is None:
            self._out.intake.filtered += events
        return series

    def _new_series(self, fields: dict[str, Any]) -> Series | None:
        metric = self._metric
        key = _PLACEHOLDER.sub(lambda found: text(fields[found[1]], f"the field {found[1]}"), metric.key)
        tags = {name: fields[field] for name, field in metric.slices.items() if fields[field] not in (None, "")}
        label = tags.pop("label", None)
        series = self._out.rules.series(key, label, tags=tags)
        if metric.unit or metric.description:
            self._out.describe(key, unit=metric.unit, description=metric.description)
        return series


def _matching(pattern: re.Pattern[str], column: list[Any]) -> list[bool]:
    verdicts = {value: bool(pattern.fullmatch("" if value is None else str(value))) for value in set(column)}
    return list(map(verdicts.__getitem__, column))
