"""The logs that are being followed: their open files, their faults, and whose turn it is."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from spystats.collectors.tail.archive import Archive
from spystats.collectors.tail.log_file import LogFile, Piece, Place

MAX_FILES = 2000
MAX_OPEN_FILES = 200


class Followed(dict[str, LogFile]):
    """By their names in the saved state."""

    def __init__(self, places: Mapping[str, Place], max_line: int) -> None:
        super().__init__({name: _log_at(place) for name, place in places.items()})
        self.max_line = max_line
        self.new_faults: list[str] = []
        self.waiting: deque[str] = deque()
        """The logs that may have more to read."""
        self._names = map(str, itertools.count(max(map(int, self), default=0) + 1))
        self._faults: dict[bytes, str] = {}

    @property
    def behind(self) -> int:
        """How many readable logs have lines waiting."""
        return sum(self[name].place.path not in self._faults for name in self.waiting)

    def unended(self, seconds: float) -> list[Place]:
        """The logs whose last line has been without its line end for this long."""
        since = (time.time() - seconds) * 1e9
        return [
            log.place
            for log in self.values()
            if not log.place.packed and log.read_at and log.read_at[0] > log.place.offset and log.read_at[1] < since
        ]

    def add(self, place: Place, *, matched: bool, name: str | None = None) -> LogFile:
        name = name or next(self._names)
        log = self[name] = _log_at(place)
        log.matched, log.keep_open = matched, not matched or len(self) <= MAX_OPEN_FILES
        with self.noting_faults(place.path), log.opened():
            pass  # before it can be renamed or deleted
        return log

    @contextmanager
    def on_trial(self) -> Iterator[Callable[[], None]]:
        """Yields a way to undo the block's changes. Logs that are left out of the table are closed at its end."""
        before = dict(self)
        fields = {log: (log.place, log.matched, log.ending, log.read_at) for log in self.values()}
        every = set(before.values())

        def undo() -> None:
            every.update(self.values())
            self.clear()
            self.update(before)
            for log, saved in fields.items():
                log.place, log.matched, log.ending, log.read_at = saved

        try:
            yield undo
        finally:
            for log in every.difference(self.values()):
                log.close()

    def line_up(self) -> None:
        waiting = dict.fromkeys(name for name in self.waiting if name in self)
        waiting |= {name: None for name, log in self.items() if log.read_at is None}
        self.waiting = deque(sorted(waiting, key=lambda name: self[name].matched))

    def read(self) -> tuple[str, list[Piece]]:
        """Some lines of the log whose turn it is, and its name."""
        name = self.waiting.popleft()
        log, pieces = self[name], list[Piece]()
        with self.noting_faults(log.place.path):
            pieces, more = log.read(self.max_line)
            self._faults.pop(log.place.path, None)
            if more:
                # A rotated file's lines are older than its successor's.
                self.waiting.insert(len(self.waiting) if log.matched else 0, name)
        return name, pieces

    def close(self) -> None:
        for log in self.values():
            log.close()

    @contextmanager
    def noting_faults(self, path: bytes) -> Iterator[None]:
        """A file that can't be read is named once, and tried again at each scan."""
        try:
            yield
        except FileNotFoundError:
            pass  # the next scan finds out where it went
        except OSError as error:
            fault = f"can't read {path.decode(errors='replace')}: {error.strerror}"
            if len(self._faults) > MAX_FILES:
                self._faults.clear()
            if self._faults.get(path) != fault:
                self._faults[path] = fault
                self.new_faults.append(fault)


def _log_at(place: Place) -> LogFile:
    return Archive(place) if place.packed else LogFile(place)
