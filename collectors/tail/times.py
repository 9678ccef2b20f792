"""The time of a log line."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from spystats.sdk import ConfigError, Rejected
from spystats.sdk.errors import excerpt
from spystats.sdk.values import EARLIEST_TIME, LATEST_TIME, unix_time

COMBINED_FORMAT = "%d/%b/%Y:%H:%M:%S %z"

_PER_SECOND = {"unix": 1, "unix_ms": 1e3, "unix_us": 1e6, "unix_ns": 1e9}
_UNIX = re.compile(r"\d{9,}(?:\.\d*)?")
_EPOCH = datetime.fromtimestamp(0, UTC)
_MOST_MINUTES = 10_000


class TimeReader:
    def __init__(self, time_format: str | None, zone: tzinfo | None) -> None:
        self._format = time_format or ""
        self._zone = zone
        self._minutes: dict[str, float] = {}
        if self._format and self._format not in _PER_SECOND:
            if not re.search("%[dj]", self._format):
                raise ConfigError(
                    f'key "time_format": expected one of {", ".join(_PER_SECOND)} or a strptime format with a date;'
                    ' for lines without one, leave out "time"'
                )
            try:
                self._parse(datetime(2020, 1, 2, tzinfo=UTC).strftime(self._format))
            except (ValueError, re.error) as error:
                raise ConfigError(f'key "time_format": {error}') from None

    def earliest_in_one_window(self, values: Collection[Any], window: float) -> float | None:
        """If they all are in the usual form, and in one window. Then only the extremes need converting."""
        if not self._format:
            with suppress(ValueError, TypeError, OverflowError):
                moments = list(map(datetime.fromisoformat, values))
                first, last = ((extreme(moments) - _EPOCH).total_seconds() for extreme in (min, max))
                if first >= EARLIEST_TIME and last <= LATEST_TIME and first // window == last // window:
                    return first
        return None

    def read_all(self, values: Collection[Any]) -> tuple[dict[Any, float], dict[Any, str]]:
        """The Unix seconds of some values, and what is wrong with the others."""
        if not self._format:
            # With milliseconds every line has a time of its own, so the usual form is read in bulk.
            with suppress(ValueError, TypeError, OverflowError):
                seconds = [(datetime.fromisoformat(value) - _EPOCH).total_seconds() for value in values]
                if min(seconds) >= EARLIEST_TIME and max(seconds) <= LATEST_TIME:
                    return dict(zip(values, seconds, strict=True)), {}
        read, faults = {}, {}
        for value in values:
            try:
                read[value] = self._read(value)
            except Rejected as error:
                faults[value] = str(error)
        return read, faults

    def _read(self, value: object) -> float:
        try:
            if self._format == COMBINED_FORMAT and isinstance(value, str):
                return unix_time(self._by_minute(value))
            return unix_time(self._parse(value))
        except (ValueError, TypeError, OverflowError):
            expected = f"the time_format {self._format!r}" if self._format else "ISO 8601; set time_format"
            raise Rejected(f"the time {excerpt(value)} does not fit {expected}") from None

    def _by_minute(self, text: str) -> float:
        """strptime takes longer than all the rest of a line."""
        if len(text) != 26 or not "00" <= (second := text[18:20]) <= "59":
            return self._parse(text)
        minute = f"{text[:18]}00{text[20:]}"
        if minute not in self._minutes:
            if len(self._minutes) > _MOST_MINUTES:
                self._minutes.clear()
            self._minutes[minute] = self._parse(minute)
        return self._minutes[minute] + int(second)

    def _parse(self, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, (str, int, float)):
            raise TypeError
        if self._format in _PER_SECOND:
            return float(value) / _PER_SECOND[self._format]
        if not self._format:
            if not isinstance(value, str) or _UNIX.fullmatch(value):
                return float(value)
            return self._seconds(datetime.fromisoformat(value))
        if re.search("%[Yy]", self._format):
            return self._seconds(datetime.strptime(str(value), self._format))
        return self._in_latest_year(str(value))

    def _in_latest_year(self, text: str) -> float:
        """Syslog writes none. December's lines may be read in January, and a clock may be a little ahead."""
        latest = datetime.now(UTC) + timedelta(days=2)
        try:
            seconds = self._seconds(datetime.strptime(f"{latest.year} {text}", f"%Y {self._format}"))
            if seconds <= latest.timestamp():
                return seconds
        except ValueError:
            pass  # February 29th, perhaps
        return self._seconds(datetime.strptime(f"{latest.year - 1} {text}", f"%Y {self._format}"))

    def _seconds(self, moment: datetime) -> float:
        if moment.tzinfo:
            return moment.timestamp()
        # The hour that repeats when the clocks go back: take the reading that is nearer to now.
        readings = (moment.replace(tzinfo=self._zone, fold=fold).timestamp() for fold in (0, 1))
        now = time.time()
        return min(readings, key=lambda seconds: abs(seconds - now))
