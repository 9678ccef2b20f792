"""Turning the fields of lines into events."""

import math
import re
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress, repeat
from typing import Any, Literal

import msgspec

from spystats.collectors.tail.formats import Columns, Reject
from spystats.sdk import Bound, ConfigError, Recorder, Rejected, Settings
from spystats.sdk.errors import excerpt
from spystats.sdk.series import Series
from spystats.sdk.tally import Observations, Tally
from spystats.sdk.values import MAX_VALUE, number, text

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_NO_VALUE = frozenset((None, "", "-"))
_MOST_SERIES_BYTES = 4 * 2**20
_decode_floats = msgspec.json.Decoder(list[float]).decode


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
    def is_per_window(self) -> bool:
        """Whether a line's time and order within its window make no difference."""
        return self.kind in ("count", "observe")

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

    def write(self, columns: Columns, times: Sequence[float], reject: Reject) -> None:
        """`times` all lie in one window."""
        metric = self._metric
        used = [times, *(columns[field] for field in metric.series_fields)]
        values = columns[metric.value] if metric.value else None
        tests = [_matching(pattern, columns[field]) for field, pattern in metric.where.items()]
        if tests:
            wanted = list(map(all, zip(*tests, strict=True)))
            used, values = [_only(column, wanted) for column in used], values and _only(values, wanted)
        if values is not None:
            values, usable = self._checked(values, reject)
            if usable is not None:
                used, values = [_only(column, usable) for column in used], _only(values, usable)
        times, *fields = used
        if times and metric.is_per_window:
            self._gather(times, fields, values, reject)
            return
        for (time, *texts), value in zip(zip(*used, strict=True), values or repeat(None), strict=False):
            if series := self._series_for(tuple(texts), 1, reject):
                getattr(Bound(self._out, series), metric.kind)(value, time)

    def _checked(self, values: list[Any], reject: Reject) -> tuple[list[Any], list[bool] | None]:
        """The values as the verb takes them and, unless all are usable, which are."""
        if self._metric.kind == "distinct":
            return values, [value not in _NO_VALUE for value in values]
        scale = self._metric.scale
        with suppress(ValueError, TypeError, OverflowError):
            numbers = _floats(values) if scale == 1 else [value * scale for value in _floats(values)]
            if math.hypot(*numbers) <= MAX_VALUE:  # false with a NaN too
                return numbers, None
        checked: list[float | None] = []
        for value in values:
            try:
                checked.append(None if value in _NO_VALUE else number(float(value) * scale))
            except (ValueError, OverflowError, Rejected):
                checked.append(None)
                reject(f"{self._metric.value} is {excerpt(value)}, not a number such as 1234.5")
        return checked, [value is not None for value in checked]

    def _gather(
        self, times: Sequence[float], fields: list[Sequence[Any]], numbers: list[float] | None, reject: Reject
    ) -> None:
        # Each pass over the lines is a loop in C, and makes no tuples unless it must.
        groups = fields[0] if len(fields) == 1 else zip(*fields, strict=True) if fields else repeat((), len(times))
        by_group: dict[Any, list[float]] = defaultdict(list)
        if numbers is None:
            sizes: dict[Any, int] = Counter(groups)
        else:
            deque(map(list.append, map(by_group.__getitem__, groups), numbers), maxlen=0)
            sizes = {group: len(values) for group, values in by_group.items()}
        tally = Tally(times[0])
        for group, events in sizes.items():
            if series := self._series_for((group,) if len(fields) == 1 else group, events, reject):
                tally.events += events
                if self._metric.kind == "observe":
                    tally.observations.setdefault(series, Observations()).values += array("d", by_group[group])
                else:
                    amount = events if numbers is None else sum(by_group[group])
                    tally.counts[series] = tally.counts.get(series, 0.0) + amount
        if tally.events:
            self._out.merge(tally)

    def _series_for(self, fields: tuple[Any, ...], events: int, reject: Reject) -> Series | None:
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


def _floats(values: list[Any]) -> list[float]:
    """Text is read in one go where it can be, which is five times as fast."""
    with suppress(TypeError, ValueError, msgspec.DecodeError):
        numbers = _decode_floats(f"[{','.join(values)}]")
        if len(numbers) == len(values):
            return numbers
    return list(map(float, values))


def _matching(pattern: re.Pattern[str], column: list[Any]) -> list[bool]:
    verdicts = {value: bool(pattern.fullmatch("" if value is None else str(value))) for value in set(column)}
    return list(map(verdicts.__getitem__, column))


def _only(column: Sequence[Any], wanted: list[bool]) -> list[Any]:
    return list(compress(column, wanted))
