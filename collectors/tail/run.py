"""A running `tail`: scanning, reading and recording in turn."""

import asyncio
import codecs
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
import structlog

from spystats.collectors.common.recording import breathe
from spystats.collectors.tail.follower import Follower
from spystats.collectors.tail.lines import LineReader
from spystats.collectors.tail.log_file import Place
from spystats.sdk import Recorder
from spystats.sdk.lifecycle import in_daemon_thread

T = TypeVar("T")

log = structlog.get_logger()

_LAST_READ_SECONDS = 1
_UNENDED_SECONDS = 10


class Run:
    """The disk is read in threads. Lines and their offset reach the recorder together, with no await between."""

    def __init__(
        self, follower: Follower, reader: LineReader, out: Recorder, *, name: str, poll: float, encoding: str
    ) -> None:
        self._name, self._poll, self._encoding = name, poll, encoding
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
            due = time.monotonic() + self._poll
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
            log.warning("lines may be lost", collector=self._name, file=_shown(place), offset=place.offset, cause=cause)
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
        result = await asyncio.wrap_future(in_daemon_thread(work, f"tail {self._name}"))
        while self._follower.logs.new_faults:
            self._out.reject(self._follower.logs.new_faults.pop())
        return result

    def _decode(self, lines: bytes, source: str) -> str:
        text = lines.removeprefix(codecs.BOM_UTF8).decode(self._encoding, "replace")
        if "\ufffd" in text:
            self._warn_once("undecodable bytes read as U+FFFD; set `encoding` if the log has another", source)
        return text

    def _warn_once(self, event: str, file: str) -> None:
        if event not in self._warnings:
            self._warnings.add(event)
            log.warning(event, collector=self._name, file=file)


def _shown(place: Place) -> str:
    return place.path.decode(errors="replace")
