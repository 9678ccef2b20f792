"""Keeping track of the files that some globs match, through renaming, copying, truncation and deletion."""

import glob
import itertools
import os
import time
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from zlib import crc32

import msgspec

from spystats.collectors.tail import log_file
from spystats.collectors.tail.log_file import Identity, LogFile, Piece, Place, identity_of, open_to_read
from spystats.collectors.tail.rotation import Found, files_in, is_copy, origins, place_in, regular_files, without_number
from spystats.sdk import SpystatsError

# Together they keep the saved places under a recorder's limit for state.
MAX_FILES = 2000
_MAX_PATH_BYTES = 500_000

MAX_OPEN_FILES = 200
_DELETED_SECONDS = 2


class Saved(msgspec.Struct):
    globs: list[int] = []
    files: dict[str, Place] = {}
    newest: int = 0
    """The latest modification time that was seen. A rotated file that is newer was filled while nobody looked."""


class Follower:
    """Its methods block on the disk, and are called one at a time."""

    def __init__(self, globs: Sequence[bytes], saved: Saved, *, from_end: bool, max_line: int, rotate_wait: float):
        self._globs = {crc32(pattern): pattern for pattern in globs}
        self._at_end = self._globs.keys() - saved.globs if from_end else set()
        self._max_line = max_line
        self._rotate_wait = rotate_wait
        self._logs = {name: LogFile(place) for name, place in saved.files.items()}
        self._names = map(str, itertools.count(max(map(int, self._logs), default=0) + 1))
        self._missing: dict[str, LogFile] = {}
        """Logs whose whole folder is gone or empty, as before a volume is mounted. They may come back."""
        self._resumed: Saved | None = saved
        self._newest = saved.newest or time.time_ns()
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
        places = {name: log.place for name, log in (self._missing | self._logs).items()}
        return Saved(list(self._globs), places, self._newest)

    def close(self) -> None:
        for log in self._logs.values():
            log.close()

    def read(self) -> tuple[str, list[Piece]]:
        """Some lines of the log whose turn it is, and its name among the saved files."""
        name = self.waiting.popleft()
        log, pieces = self._logs[name], list[Piece]()
        with self._noting_faults(log.place.path):
            pieces, more = log.read(self._max_line)
            self._newest = max(self._newest, log.place.modified)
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
        if self._resumed:
            self._add_missed_rotations(self._resumed, displaced.keys())
        self._at_end, self._resumed = set(), None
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
            for found in regular_files(paths, checksum):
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
        beside = {folder: files_in(folder) for folder in folders}
        pool = {identity_of(found.status): found for files in beside.values() for found in files} | unclaimed
        for log in self._logs.values():
            pool.pop(log.place.identity, None)
        by_inode, by_origin = defaultdict(list), defaultdict(list)
        for found in pool.values():
            by_inode[found.status.st_ino].append(found)  # a device's number may change at a reboot
            for origin in {found.path, *origins(found.path)}:
                by_origin[origin].append(found)
        untraced = {**displaced, **self._missing}
        # Every inode first, so that no log takes another's file for its own copy.
        for by_copy in (False, True):
            for name, log in list(untraced.items()):
                for found in by_origin[log.place.path] if by_copy else by_inode[log.place.identity[1]]:
                    identity = identity_of(found.status)
                    if identity in pool and (place := place_in(found, log.place, self._max_line, as_copy=by_copy)):
                        log.close()
                        del untraced[name], pool[identity]
                        self._missing.pop(name, None)
                        self._follow(name, place, matched=unclaimed.pop(identity, None) is not None)
                        break
        for name, log in untraced.items():
            if name in displaced and name not in self._logs and not beside[os.path.dirname(log.place.path)]:
                self._missing[name] = log

    def _add(self, files: Iterable[Found]) -> None:
        by_path = {log.place.path: log for log in self._logs.values() if log.matched}
        for found in sorted(files, key=lambda found: (found.status.st_mtime_ns, found.path)):
            place = Place(found.path, identity_of(found.status), found.glob or 0)
            if found.glob in self._at_end:
                place = msgspec.structs.replace(place, offset=found.status.st_size)  # in case it is unreadable
                with suppress(OSError), open_to_read(found.path) as file:
                    place = log_file.after_last_line(file, msgspec.structs.replace(place, offset=0), self._max_line)
            elif any(is_copy(found, by_path[origin]) for origin in origins(found.path) if origin in by_path):
                continue
            by_path[found.path] = self._follow(next(self._names), place, matched=True)

    def _add_missed_rotations(self, saved: Saved, displaced: Container[str]) -> None:
        """After several rotations with the agent down, there are files between the old log and the present one."""
        rotated = {
            place.path: place
            for name, place in saved.files.items()
            if place.glob in self._globs and (name in displaced or not place.offset)
        }
        followed = {log.place.identity for log in self._logs.values()}
        by_path = {log.place.path: log for log in self._logs.values() if log.matched}
        for folder in set(map(os.path.dirname, rotated)):
            for found in sorted(files_in(folder), key=lambda found: found.status.st_mtime_ns):
                old = rotated.get(without_number(found.path))
                identity = identity_of(found.status)
                if old is None or identity in followed or found.status.st_mtime_ns <= saved.newest:
                    continue
                present = by_path.get(old.path)
                is_backup = present is not None and is_copy(found, present)
                if not is_backup and not place_in(found, old, self._max_line, as_copy=True):
                    self._follow(next(self._names), Place(found.path, identity, old.glob), matched=False)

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
