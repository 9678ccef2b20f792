import asyncio
import os
import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import msgspec
import structlog

from spystats.collectors.common.recording import breathe as breathe
from spystats.collectors.tail import formats
from spystats.collectors.tail.follower import Follower, Saved
from spystats.collectors.tail.lines import LineReader, Rule
from spystats.collectors.tail.log_file import Place as Place
from spystats.collectors.tail.metrics import Metric
from spystats.collectors.tail.run import Run
from spystats.collectors.tail.times import COMBINED_FORMAT, TimeReader
from spystats.sdk import ByteSize, ConfigError, Duration, Listener, Recorder
from spystats.sdk.lifecycle import in_daemon_thread as in_daemon_thread
from spystats.sdk.settings import suggestion

log = structlog.get_logger()


class Tail(Listener):
    """Follows log files and turns their lines into events, each line once."""

    files: Annotated[list[Path], msgspec.Meta(min_length=1)]
    """Paths or globs; `**` spans folders. Compressed files are read only as rotations of these."""
    format: Literal["regex", "json", "combined", "events"] = "regex"
    """A line's fields: a pattern's named groups, JSON members, or an access log's. "events": as for `/v1/events`."""
    pattern: re.Pattern[str] | None = None
    """Searched for in each line. Its named groups are the fields."""
    metrics: list[Metric] = []
    """What to make of each line."""
    time: str | None = None
    """The field with the line's time. Default: when it is read; for "combined", the request's time."""
    time_format: str | None = None
    """A strptime format, or unix, unix_ms, unix_us or unix_ns. Default: ISO 8601 or Unix seconds."""
    timezone: str | None = None
    """For times that name no zone, such as "Europe/Paris". Default: the machine's."""
    start: Literal["end", "beginning"] = "end"
    """Where to start in files that are there when a glob is first used. Later files are read whole."""
    encoding: str = "utf-8"
    """The files' encoding, such as "cp1252". Not UTF-16."""
    poll: Duration = Duration("500ms")
    """How often to look for new lines and files."""
    rotate_wait: Duration = Duration("1m")
    """A file that was renamed out of the globs is followed until the new log has lines and it is silent this long."""
    max_line: ByteSize = ByteSize("64KiB")
    """A longer line is dropped and counted."""

    def validate(self) -> None:
        if self.format == "combined":
            self.time, self.time_format = "time", COMBINED_FORMAT
        if self.format == "events" and (self.metrics or self.time):
            raise ConfigError('with the format "events" each line says what it is: leave out "metrics" and "time"')
        if self.format != "events" and not self.metrics:
            raise ConfigError('add a [[collectors.metrics]] table, or set format = "events"')
        if self.format != "regex" and (self.pattern or any(metric.pattern for metric in self.metrics)):
            raise ConfigError(f'the format "{self.format}" takes no "pattern"; choose lines with a metric\'s "where"')
        if self.time_format and not self.time:
            raise ConfigError('"time_format" needs "time", the field that it is for')
        try:
            if b"a\n".decode(self.encoding, "replace") != "a\n":
                raise LookupError
        except LookupError:
            raise ConfigError('key "encoding": expected one that extends ASCII, such as "utf-8" or "cp1252"') from None
        try:
            zone = ZoneInfo(self.timezone) if self.timezone else None
        except (KeyError, ValueError, OSError):
            raise ConfigError(
                f'key "timezone": expected a name such as "Europe/Paris", got {self.timezone!r}'
            ) from None
        self._times = TimeReader(self.time_format, zone)
        by_pattern = defaultdict(list)
        for metric in self.metrics:
            by_pattern[metric.pattern or self.pattern].append(metric)
        self._rules = [Rule(self._cutter(pattern, metrics), metrics) for pattern, metrics in by_pattern.items()]

    async def listen(self, out: Recorder) -> AsyncIterator[None]:
        follower = Follower(
            list(map(os.fsencode, self.files)),
            msgspec.convert(out.state, Saved),
            from_end=self.start == "end",
            max_line=self.max_line,
            rotate_wait=self.rotate_wait,
        )
        with closing(follower.logs):
            reader = LineReader(out, self._rules, self.time, self._times)
            run = Run(follower, reader, out, name=self.name, poll=self.poll, encoding=self.encoding)
            await run.scan()
            await out.commit()  # or a crash now would move "the end" past the lines written since
            if not follower.logs:
                log.warning("no file to follow yet", collector=self.name, files=list(map(str, self.files)))
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(run.follow())
                yield
                run.stop()

    def _cutter(self, pattern: re.Pattern[str] | None, metrics: list[Metric]) -> formats.Cutter:
        fields = {self.time} if self.time else set()
        fields = fields.union(*(metric.fields for metric in metrics))
        if self.format == "json":
            try:
                return formats.as_json(fields)
            except ValueError:
                raise ConfigError("a field's name may not hold a quote, a backslash or a control character") from None
        if self.format == "regex" and pattern is None:
            raise ConfigError(f'{metrics[0].key}: give a "pattern", or the format "json" or "combined"')
        known = list(pattern.groupindex if pattern else formats.COMBINED_FIELDS)
        for field in sorted(fields.difference(known)):
            place = f"the pattern has no group (?P<{field}>…)" if pattern else f'there is no field "{field}"'
            raise ConfigError(f"{metrics[0].key}: {place}{suggestion(field, known)}")
        return formats.by_pattern(pattern, fields) if pattern else formats.as_combined(fields)
