"""Keeping track of the files that some globs match, through renaming, copying, truncation and deletion."""

import glob
import os
import re
import stat
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple
from zlib import crc32

import msgspec

from spystats.collectors.tail import log_file
from spystats.collectors.tail.log_file import Identity, LogFile, Piece, Place, identity_of, open_to_read
from spystats.sdk import SpystatsError

# Together they keep the saved places under a recorder's limit for state.
MAX_FILES = 2000
_MAX_PATH_BYTES = 500_000

MAX_OPEN_FILES = 200
_DELETED_SECONDS = 2
_COMPRESSED = (b".gz", b".bz2", b".xz", b".zst", b".lz4", b".zip")
_NUMBER_IN_NAME = re.compile(rb"[._-]\d[\d._-]*(?=\.\w+$)")


class Saved(msgspec.Struct):
    globs: list[int] = []
    files: dict[str, Place] = {}


class Found(NamedTuple):
    path: bytes
    status: os.stat_result
    glob: int | None
    """None for a file that only lies beside a log."""


class Follower:
    """Its methods block on the disk, and are called one at a time."""

    def __init__(self, globs: Sequence[bytes], saved: Saved, *, from_end: bool, max_line: int, rotate_wait: float):
        self._globs = {crc32(pattern): pattern for pattern in globs}
        self._at_end = self._globs.keys() - saved.globs if from_end else set()
        self._max_line = max_line
        self._rotate_wait = rotate_wait
        self._logs = {name: LogFile(place) for name, place in saved.files.items()}
        self._next_name = max(map(int, self._logs), default=0) + 1
        self._missing: dict[str, LogFile] = {}
        """Logs whose whole folder is gone or empty, as before a volume is mounted. They may come back."""
        self._faults: dict[bytes, str] = {}
        self.new_faults: list[str] = []
        self.waiting: deque[str] = deque()
        """The logs that may have more to read."""

    def __len__(self) -> int:
        return len(self._logs)

    @property
    def behind(self) -> int:
        """How many readable logs have lines waiting."""
        return sum(self._logs[name].place.path not in self._faults for name in self.waiting)

    def unended(self, seconds: float) -> list[Place]:
        """The logs whose last line has been without its line end for this long."""
        since = (time.time() - seconds) * 1e9
        return [
            log.place
            for log in self._logs.values()
            if log.read_at and log.read_at[0] > log.place.offset and log.read_at[1] < since
        ]

    def saved(self) -> Saved:
        return Saved(list(self._globs), {name: log.place for name, log in (self._missing | self._logs).items()})

    def close(self) -> None:
        for log in self._logs.values():
            log.close()

    def read(self) -> tuple[str, list[Piece]]:
        """Some lines of the log whose turn it is, and its name among the saved files."""
        name = self.waiting.popleft()
        log, pieces = self._logs[name], list[Piece]()
        with self._noting_faults(log.place.path):
            pieces, more = log.read(self._max_line)
            self._faults.pop(log.place.path, None)
            if more:
                # A rotated file's lines are older than its successor's.
                self.waiting.insert(len(self.waiting) if log.matched else 0, name)
        return name, pieces

    def scan(self) -> None:
        unclaimed = self._matches()
        newest = set(sorted(unclaimed, key=lambda identity: -unclaimed[identity].status.st_mtime_ns)[:MAX_OPEN_FILES])
        displaced = {}
        for name, log in list(self._logs.items()):
            found, place = unclaimed.get(log.place.identity), log.place
            log.keep_open = found is None or log.place.identity in newest
            if found is None and (log.place.glob not in self._globs or (log.ending and name not in self.waiting)):
                self._logs.pop(name).close()
            elif not self._is_in_place(log, found):
                log.close()
                log.place = place  # a copy is named after the path that the content had
                displaced[name] = self._logs.pop(name)
            elif found:
                del unclaimed[log.place.identity]
            elif log.file and not os.fstat(log.file.fileno()).st_nlink:
                displaced[name] = log  # deleted, but perhaps only replaced by a longer copy
        if displaced or (self._missing and unclaimed):
            self._trace(displaced, unclaimed)
        self._add(unclaimed.values())
        self._at_end = set()
        while len(self._logs) + len(self._missing) > MAX_FILES and self._missing:
            del self._missing[next(iter(self._missing))]
        waiting = dict.fromkeys(name for name in self.waiting if name in self._logs)
        waiting |= {name: None for name, log in self._logs.items() if log.read_at is None}
        self.waiting = deque(sorted(waiting, key=lambda name: self._logs[name].matched))

    def _matches(self) -> dict[Identity, Found]:
        matches: dict[Identity, Found] = {}
        for checksum, pattern in self._globs.items():
            # A name such as "app[1].log" is meant as it stands, if there is such a file.
            paths = [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern, recursive=True))
            for found in _regular_files(paths, checksum):
                matches.setdefault(identity_of(found.status), found)
        if len(matches) > MAX_FILES or sum(len(found.path) for found in matches.values()) > _MAX_PATH_BYTES:
            raise SpystatsError(f"{len(matches)} files match, too many to follow (at most {MAX_FILES}); narrow `files`")
        return matches

    def _is_in_place(self, log: LogFile, found: Found | None) -> bool:
        """Whether the log's inode is at hand and still holds what was read. Notes what has changed."""
        if found:
            status, log.matched, log.ending, log.active_at = found.status, True, False, time.monotonic()
            if (found.path, found.glob) != (log.place.path, log.place.glob):
                log.place = msgspec.structs.replace(log.place, path=found.path, glob=found.glob)
            if not log.keep_open:
                log.close()
        elif log.file:
            status, log.matched = os.fstat(log.file.fileno()), False
            patience = self._rotate_wait if status.st_nlink else min(self._rotate_wait, _DELETED_SECONDS)
            if log.read_at == _stamp(status) and time.monotonic() - log.active_at > patience:
                log.ending, log.read_at = True, None
        else:
            return False
        if log.read_at == _stamp(status):
            return True
        log.read_at = None
        with self._noting_faults(log.place.path), log.opened() as file:
            return log_file.holds(file, log.place)
        return True

    def _trace(self, displaced: Mapping[str, LogFile], unclaimed: dict[Identity, Found]) -> None:
        """Find where logs went: their inode under another name, or else a copy."""
        folders = {os.path.dirname(log.place.path) for log in displaced.values()}
        beside = {folder: list(_regular_files(_listing(folder), None)) for folder in folders}
        pool = {identity_of(found.status): found for files in beside.values() for found in files} | unclaimed
        for log in self._logs.values():
            pool.pop(log.place.identity, None)
        by_inode, by_origin = defaultdict(list), defaultdict(list)
        for found in pool.values():
            by_inode[found.status.st_ino].append(found)  # a device's number may change at a reboot
            for origin in {found.path, *_origins(found.path)}:
                by_origin[origin].append(found)
        untraced = {**displaced, **self._missing}
        # Every inode first, so that no log takes another's file for its own copy.
        for by_copy in (False, True):
            for name, log in list(untraced.items()):
                for found in by_origin[log.place.path] if by_copy else by_inode[log.place.identity[1]]:
                    identity = identity_of(found.status)
                    if identity in pool and (place := self._place_in(found, log.place, by_copy)):
                        log.close()
                        del untraced[name], pool[identity]
                        self._missing.pop(name, None)
                        self._follow(name, place, matched=unclaimed.pop(identity, None) is not None)
                        break
        for name, log in untraced.items():
            if name in displaced and name not in self._logs and not beside[os.path.dirname(log.place.path)]:
                self._missing[name] = log

    def _place_in(self, found: Found, place: Place, is_copy: bool) -> Place | None:
        moved = msgspec.structs.replace(place, path=found.path, identity=identity_of(found.status))
        if place.last_bytes is None:  # nothing was read that could vouch for it
            related = place.path in {found.path, *_origins(found.path)}
            return moved if related and not is_copy and found.status.st_size >= place.offset else None
        with suppress(OSError), open_to_read(found.path) as file:
            if log_file.holds(file, place):
                older = found.status.st_mtime_ns < place.modified
                by_chance = found.path == place.path and _repeats_one_line(log_file.bytes_before(file, place.offset))
                return None if is_copy and (older or by_chance) else moved
            # Lines were written, and read, between the copying and the truncation.
            shorter = found.status.st_size < place.offset
            if is_copy and shorter and found.path != place.path and log_file.starts_like(file, place):
                return log_file.after_last_line(file, moved, self._max_line)
        return None

    def _add(self, files: Iterable[Found]) -> None:
        by_path = {log.place.path: log for log in self._logs.values() if log.matched}
        for found in sorted(files, key=lambda found: (found.status.st_mtime_ns, found.path)):
            place = Place(found.path, identity_of(found.status), found.glob or 0)
            if found.glob in self._at_end:
                place = msgspec.structs.replace(place, offset=found.status.st_size)  # in case it is unreadable
                with suppress(OSError), open_to_read(found.path) as file:
                    place = log_file.after_last_line(file, msgspec.structs.replace(place, offset=0), self._max_line)
            elif any(_is_copy(found, by_path[origin]) for origin in _origins(found.path) if origin in by_path):
                continue
            by_path[found.path] = self._follow(str(self._next_name), place, matched=True)
            self._next_name += 1

    def _follow(self, name: str, place: Place, *, matched: bool) -> LogFile:
        log = self._logs[name] = LogFile(place)
        log.matched, log.keep_open = matched, not matched or len(self._logs) <= MAX_OPEN_FILES
        with self._noting_faults(place.path), log.opened():
            pass  # before it can be renamed or deleted
        return log

    @contextmanager
    def _noting_faults(self, path: bytes) -> Iterator[None]:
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


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _repeats_one_line(sample: bytes) -> bool:
    """A new file would look just the same."""
    cut_off, *lines = sample.splitlines() or [b""]
    return len(set(lines)) == 1 and lines[0].endswith(cut_off)


def _listing(folder: bytes) -> list[bytes]:
    try:
        return [os.path.join(folder, name) for name in os.listdir(folder)]
    except OSError:
        return []


def _regular_files(paths: Iterable[bytes], checksum: int | None) -> Iterator[Found]:
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):  # rotation happens beside the link's target
                path = os.path.realpath(path)
                status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and not path.endswith(_COMPRESSED):
                yield Found(path, status, checksum)


def _origins(path: bytes) -> set[bytes]:
    """The paths that this one could be a rotation of: app.log for app.log.1, app.log-0131 and app-0131.log."""
    folder, name = os.path.split(path)
    names = {name[: cut.start()] for cut in re.finditer(rb"[._-]", name)} | {_NUMBER_IN_NAME.sub(b"", name)}
    return {os.path.join(folder, origin) for origin in names - {name}}


def _is_copy(found: Found, log: LogFile) -> bool:
    """A copy that is made for rotation waits, unread, until the log is truncated and it takes over."""
    try:
        with open_to_read(found.path) as copy, log.opened() as original:
            size = found.status.st_size
            alike = log_file.bytes_before(copy, size) == log_file.bytes_before(original, size)
            return alike or not log_file.holds(original, log.place)
    except OSError:
        return False
