import asyncio
import codecs
import os
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated, Literal, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import structlog

from spystats.collectors.common.recording import breathe
from spystats.collectors.tail import formats
from spystats.collectors.tail.follower import Follower, Saved
from spystats.collectors.tail.lines import LineReader, Rule
from spystats.collectors.tail.log_file import Place
from spystats.collectors.tail.metrics import Metric
from spystats.collectors.tail.times import COMBINED_FORMAT, TimeReader
from spystats.sdk import ByteSize, ConfigError, Duration, Listener, Recorder
from spystats.sdk.lifecycle import in_daemon_thread
from spystats.sdk.settings import suggestion

T = TypeVar("T")

log = structlog.get_logger()

_LAST_READ_SECONDS = 1
_UNENDED_SECONDS = 10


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
            run = _Run(self, follower, LineReader(out, self._rules, self.time, self._times), out)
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


class _Run:
    """The disk is read in threads. Lines and their offset reach the recorder together, with no await between."""

    def __init__(self, settings: Tail, follower: Follower, reader: LineReader, out: Recorder) -> None:
        self._settings = settings
        self._follower = follower
        self._reader = reader
        self._out = out
        self._stopping = asyncio.Event()
        self._warnings: set[str] = set()
        self._lost = 0

    def stop(self) -> None:
        self._stopping.set()

    async def follow(self) -> None:
        while not self._stopping.is_set():
            due = time.monotonic() + self._settings.poll
            await self._read(lambda: time.monotonic() < due and not self._stopping.is_set())  # noqa: B023
            with suppress(TimeoutError):
                async with asyncio.timeout(due - time.monotonic()):
                    await self._stopping.wait()
            await self.scan()
        # A sidecar's last chance at the lines of a container that is going away.
        due = time.monotonic() + _LAST_READ_SECONDS
        await self._read(lambda: time.monotonic() < due)

    async def scan(self) -> None:
        await self._in_thread(self._follower.scan)
        self._out.state.update(msgspec.to_builtins(self._follower.saved()))
        self._out.report("files", len(self._follower.logs))
        self._out.report("files_behind", self._follower.logs.behind)
        while self._follower.new_losses:
            place, cause = self._follower.new_losses.pop(0)
            self._lost += 1
            log.warning(
                "lines may be lost", collector=self._settings.name, file=_shown(place), offset=place.offset, cause=cause
            )
        self._out.report("files_lost", self._lost)
        unended = self._follower.logs.unended(_UNENDED_SECONDS)
        self._out.report("unended_lines", len(unended))
        if unended:
            self._warn_once("last line is not counted until it has a line end", _shown(unended[0]))

    async def _read(self, go_on: Callable[[], bool]) -> None:
        while self._follower.logs.waiting:
            name, pieces = await self._in_thread(self._follower.logs.read)
            for lines, too_long, place in pieces:
                source = _shown(place)
                with self._out.together():
                    self._reader.record(self._decode(lines, source), source)
                    self._out.state["files"][name] = msgspec.to_builtins(place)
                if too_long:
                    self._out.drop("line_too_long", too_long)
                await breathe(self._out)
            if not go_on():
                return

    async def _in_thread(self, work: Callable[[], T]) -> T:
        result = await asyncio.wrap_future(in_daemon_thread(work, f"tail {self._settings.name}"))
        while self._follower.logs.new_faults:
            self._out.reject(self._follower.logs.new_faults.pop())
        return result

    def _decode(self, lines: bytes, source: str) -> str:
        text = lines.removeprefix(codecs.BOM_UTF8).decode(self._settings.encoding, "replace")
        if "\ufffd" in text:
            self._warn_once("undecodable bytes read as U+FFFD; set `encoding` if the log has another", source)
        return text

    def _warn_once(self, event: str, file: str) -> None:
        if event not in self._warnings:
            self._warnings.add(event)
            log.warning(event, collector=self._settings.name, file=file)


def _shown(place: Place) -> str:
    return place.path.decode(errors="replace")
