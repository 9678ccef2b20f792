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

from spystats.collectors.tail import compressed, log_file
from spystats.collectors.tail.archive import Archive
from spystats.collectors.tail.ledger import Ledger
from spystats.collectors.tail.log_file import Identity, LogFile, Piece, Place, identity_of, open_to_read, stamp_of
from spystats.collectors.tail.rotation import (
    Found,
    files_in,
    is_copy,
    origins,
    place_in,
    regular_files,
    start_of,
    without_number,
)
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
    finished: list[Place] = []
    """The last files that were let go, each with a checksum for a path. Their archives may look new, but are not."""


class Follower:
    """Its methods block on the disk, and are called one at a time."""

    def __init__(self, globs: Sequence[bytes], saved: Saved, *, from_end: bool, max_line: int, rotate_wait: float):
        self._globs = {crc32(pattern): pattern for pattern in globs}
        self._at_end = self._globs.keys() - saved.globs if from_end else set()
        self._max_line = max_line
        self._rotate_wait = rotate_wait
        self._logs = {name: _log_at(place) for name, place in saved.files.items()}
        self._names = map(str, itertools.count(max(map(int, self._logs), default=0) + 1))
        self._missing: dict[str, LogFile] = {}
        """Logs whose whole folder is gone or empty, as before a volume is mounted. They may come back."""
        self._resumed: Saved | None = saved
        self._newest = saved.newest or time.time_ns()
        self._faults: dict[bytes, str] = {}
        self._ledger = Ledger(self._logs, saved.finished)
        self.new_faults: list[str] = []
        self.new_losses: list[tuple[Place, str]] = []
        """Where logs broke off, and why."""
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
            if not log.place.packed and log.read_at and log.read_at[0] > log.place.offset and log.read_at[1] < since
        ]

    def saved(self) -> Saved:
        places = {name: log.place for name, log in (self._missing | self._logs).items()}
        return Saved(list(self._globs), places, self._newest, self._ledger.finished)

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
        displaced, moved = {}, {}
        for name, log in list(self._logs.items()):
            found, place = None if log.place.packed else unclaimed.get(log.place.identity), log.place
            read_at = log.read_at
            if isinstance(log, Archive):
                self._note_losses(log)
            log.keep_open = found is None or log.place.identity in newest
            if found is None and (log.place.glob not in self._globs or (log.ending and name not in self.waiting)):
                self._logs.pop(name).close()
                self._ledger.finish(place)
            elif not self._is_in_place(log, found):
                log.close()
                log.place = place  # a copy is named after the path that the content had
                displaced[name] = self._logs.pop(name)
            elif found:
                del unclaimed[log.place.identity]
                if not place.offset and read_at and not log.read_at:
                    moved[name] = place  # it may have been filled, archived and emptied since the last look
            elif log.file and not place.packed and not os.fstat(log.file.fileno()).st_nlink:
                displaced[name] = log  # deleted, but perhaps only replaced by a longer copy
        moved |= {name: log.place for name, log in displaced.items()}
        missing = {name: log.place for name, log in self._missing.items()}
        untraced = self._trace(displaced, unclaimed) if displaced or (self._missing and unclaimed) else {}
        self._add(unclaimed.values())
        if self._resumed:
            self._pass_over_history(self._globs.keys() - self._resumed.globs)
            self._add_missed_rotations(self._resumed, displaced.keys())
            moved |= {name: place for name, place in self._resumed.files.items() if not place.offset}
        moved |= {name: place for name, place in missing.items() if name not in self._missing}
        self._look_in_archives(list(moved.values()), untraced)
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
        if isinstance(log, Archive) and log.file:
            status = os.fstat(log.file.fileno())
            if log.read_at != stamp_of(status):
                log.read_at = None
            return not log.damaged or status.st_nlink > 0
        if found:
            status, log.matched, log.ending, log.active_at = found.status, True, False, time.monotonic()
            if (found.path, found.glob) != (log.place.path, log.place.glob):
                log.place = msgspec.structs.replace(log.place, path=found.path, glob=found.glob)
            if not log.keep_open:
                log.close()
        elif log.file:
            status, log.matched = os.fstat(log.file.fileno()), False
            patience = self._rotate_wait if status.st_nlink else min(self._rotate_wait, _DELETED_SECONDS)
            if log.read_at == stamp_of(status) and time.monotonic() - log.active_at > patience:
                log.ending, log.read_at = True, None
        else:
            return False
        if log.read_at == stamp_of(status):
            return True
        log.read_at = None
        with self._noting_faults(log.place.path), log.opened() as file:
            return log_file.holds(file, log.place)
        return True

    def _trace(self, displaced: Mapping[str, LogFile], unclaimed: dict[Identity, Found]) -> dict[str, Place]:
        """Find where logs went: their inode under another name, or else a copy. Returns those that are gone."""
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
        # A log of which nothing was read comes last: its inode may have been reused for another's copy.
        for was_read, by_copy in ((True, False), (True, True), (False, False)):
            for name, log in list(untraced.items()):
                if log.place.packed or was_read != (log.place.last_bytes is not None):
                    continue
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
        return {name: log.place for name, log in untraced.items() if name not in self._logs}

    def _look_in_archives(self, moved: Sequence[Place], untraced: Mapping[str, Place]) -> None:
        """Go on in the archives of logs that are gone, add later generations, and own up to the rest."""
        places = [*moved, *untraced.values()]
        beside = {
            folder: compressed.archives_in(folder) for folder in {os.path.dirname(place.path) for place in places}
        }
        by_family, by_origin = defaultdict(list), defaultdict(list)
        for found in itertools.chain(*beside.values()):
            by_family[compressed.family(found.path)].append(found)
            if compressed.is_gzip(found):
                for origin in {compressed.family(found.path), *origins(compressed.plain_name(found.path))}:
                    by_origin[origin].append(found)
        read_until = self._read_until(places) if by_family else {}
        gone = []
        # Those that content vouches for go first, and the older before the newer.
        for name, place in sorted(untraced.items(), key=lambda item: (item[1].last_bytes is None, item[1].modified)):
            archives = by_origin[compressed.family(place.path)] or by_origin[place.path]
            if archive := self._ledger.archive_of(place, archives):
                self._missing.pop(name, None)
                identity = identity_of(archive.status)
                self._follow(
                    name,
                    msgspec.structs.replace(place, path=archive.path, identity=identity, packed=True),
                    matched=False,
                )
            elif (
                place in moved
                and (place.offset or place.modified)
                and not self._ledger.was_copied_early(place, archives)
            ):
                gone.append(place)
                if name not in self._missing:
                    self._ledger.finish(place)  # its archive may yet turn up
        for place in {place.path: place for place in moved if place.glob in self._globs}.values():
            if place.path not in by_family:
                continue
            unread = not place.offset and place.modified
            since = place.modified - 1 if unread else read_until[compressed.family(place.path)]
            later = [found for found in by_family[place.path] if found.status.st_mtime_ns > since]
            if self._add_archives(place, later, by_origin[place.path]) and unread and place in gone:
                gone.remove(place)
            if self._resumed and not all(map(compressed.is_gzip, later)):
                if place not in gone:
                    gone.append(place)
                self._newest = max(self._newest, later[-1].status.st_mtime_ns)  # to say so only once
        self.new_losses += [
            (place, "it was deleted, emptied, moved away or compressed, and no plain or gzip file continues it")
            for place in gone
        ]

    def _read_until(self, moved: Iterable[Place]) -> dict[bytes, int]:
        """For each log, the time after which an archive can be of a generation that was never seen."""
        latest: dict[bytes, int] = defaultdict(int)
        for place in moved:
            family = compressed.family(place.path)
            latest[family] = max(
                latest[family], place.modified, *(old.modified for old in self._ledger.finished_of(place))
            )
        least = self._resumed.newest if self._resumed else 0
        return {family: max(modified, least) or self._newest for family, modified in latest.items()}

    def _add_archives(self, place: Place, later: Iterable[Found], every: Sequence[Found]) -> bool:
        new = self._ledger.unread(place, list(filter(compressed.is_gzip, later)), every)
        for found in new:
            self._follow(next(self._names), start_of(found, place.glob, packed=True), matched=False)
        return bool(new)

    def _note_losses(self, archive: Archive) -> None:
        if archive.gap:
            archive.gap = False
            self.new_losses.append((archive.place, "the archive does not go on from what was read of its log"))
        unchanged = archive.file and archive.read_at == stamp_of(os.fstat(archive.file.fileno()))
        if archive.damaged and unchanged and time.monotonic() - archive.active_at > self._rotate_wait:
            archive.ending = True
            self.new_losses.append((archive.place, "the archive is corrupt or cut short"))

    def _add(self, files: Iterable[Found]) -> None:
        by_path = {log.place.path: log for log in self._logs.values() if log.matched}
        for found in sorted(files, key=lambda found: (found.status.st_mtime_ns, found.path)):
            place = start_of(found, found.glob or 0)
            if found.glob in self._at_end:
                place = msgspec.structs.replace(place, offset=found.status.st_size)  # in case it is unreadable
                with suppress(OSError), open_to_read(found.path) as file:
                    place = log_file.after_last_line(file, msgspec.structs.replace(place, offset=0), self._max_line)
            elif any(is_copy(found, by_path[origin]) for origin in origins(found.path) if origin in by_path):
                continue
            by_path[found.path] = self._follow(next(self._names), place, matched=True)

    def _pass_over_history(self, new_globs: Container[int]) -> None:
        """Rotations from before a glob was first used stay unread when they are compressed."""
        paths = {log.place.path for log in self._logs.values() if log.place.glob in new_globs}
        for folder in set(map(os.path.dirname, paths)):
            for found in sorted(files_in(folder), key=lambda found: found.status.st_mtime_ns):
                if found.path not in paths and without_number(found.path) in paths:
                    with suppress(OSError), open_to_read(found.path) as file:
                        self._ledger.finish(log_file.after_last_line(file, start_of(found, 0), self._max_line))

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
                    self._follow(next(self._names), start_of(found, old.glob), matched=False)

    def _follow(self, name: str, place: Place, *, matched: bool) -> LogFile:
        log = self._logs[name] = _log_at(place)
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


def _log_at(place: Place) -> LogFile:
    return Archive(place) if place.packed else LogFile(place)
