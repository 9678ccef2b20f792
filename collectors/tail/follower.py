"""Keeping track of the files that some globs match, through renaming, copying, truncation and deletion."""

import glob
import itertools
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from zlib import crc32

import msgspec
from msgspec.structs import replace

from spystats.collectors.tail import listing, log_file
from spystats.collectors.tail.archive import Archive
from spystats.collectors.tail.followed import MAX_FILES, Followed
from spystats.collectors.tail.inspection import Inspection
from spystats.collectors.tail.ledger import Ledger
from spystats.collectors.tail.listing import Found
from spystats.collectors.tail.log_file import Identity, LogFile, Place
from spystats.collectors.tail.names import Names, origins
from spystats.collectors.tail.surroundings import Surroundings
from spystats.collectors.tail.tracing import Lead, Tracer
from spystats.sdk import SpystatsError

# With MAX_FILES, it keeps the saved places under a recorder's limit for state.
_MAX_PATH_BYTES = 450_000

_TRIES = 10
_RETRY_SECONDS = 0.01

UNWATCHED_SECONDS = 1
"""After a longer gap between scans, a log may have been emptied and refilled past its offset."""


class Saved(msgspec.Struct):
    globs: list[int] = []
    files: dict[str, Place] = {}
    newest: int = 0
    """The latest modification time that was seen. A rotated file that is newer was filled while nobody looked."""
    finished: list[Place] = []
    backups: list[int] = []
    names: list[tuple[int, bytes]] = []


class Follower:
    """Its methods, and those of `logs`, block on the disk and are called one at a time."""

    def __init__(self, globs: Sequence[bytes], saved: Saved, *, from_end: bool, max_line: int, rotate_wait: float):
        self.logs = Followed(saved.files, max_line)
        self.new_losses: list[tuple[Place, str]] = []
        """Where logs broke off, and why."""
        self._globs = {crc32(pattern): pattern for pattern in globs}
        self._new_globs = self._globs.keys() - saved.globs
        self._from_end = from_end
        self._rotate_wait = rotate_wait
        self._names = Names(saved.names)
        self._ledger = Ledger(self._names, saved.finished, saved.backups)
        self._missing: dict[str, Place] = {}
        """Logs whose whole folder is gone or empty, as before a volume is mounted. They may come back."""
        self._unread = [place for place in saved.files.values() if not place.offset]
        """Logs that were about to be read from their start: a rotation before that read leaves no mark on them."""
        self._newest = saved.newest or time.time_ns()
        self._scanned_at: float | None = None

    def saved(self) -> Saved:
        places = self._missing | {name: log.place for name, log in self.logs.items()}
        ledger, names = self._ledger, list(self._names.learned.items())
        return Saved(list(self._globs), places, self._newest, ledger.finished, ledger.backups, names)

    def scan(self) -> None:
        began, now = time.monotonic(), time.time_ns()
        for tries_left in reversed(range(_TRIES)):
            matches = self._matches()
            self._let_go(matches)
            if self._try_to_follow(matches, at_any_rate=not tries_left):
                break
            time.sleep(_RETRY_SECONDS)
        while len(self.logs) + len(self._missing) > MAX_FILES and self._missing:
            del self._missing[next(iter(self._missing))]
        self.logs.line_up()
        waiting = map(self.logs.__getitem__, self.logs.waiting)
        self._unread = [log.place for log in waiting if log.matched and not log.place.offset]
        self._newest = max([self._newest, *(min(found.modified, now) for found in matches.values())])
        self._new_globs, self._scanned_at = set(), began

    def _matches(self) -> dict[Identity, Found]:
        matches = listing.matching(self._globs)
        if len(matches) > MAX_FILES or sum(len(found.path) for found in matches.values()) > _MAX_PATH_BYTES:
            raise SpystatsError(f"{len(matches)} files match, too many to follow (at most {MAX_FILES}); narrow `files`")
        return matches

    def _try_to_follow(self, matches: Mapping[Identity, Found], *, at_any_rate: bool) -> bool:
        """A rotation has several steps. What is concluded from files seen before and after one is taken back."""
        ledger = self._ledger
        kept = list(ledger.finished), list(ledger.backups), dict(self._names.learned)
        missing, losses = dict(self._missing), list(self.new_losses)
        with self.logs.on_trial() as undo:
            seen = Inspection(self.logs, matches, self._rotate_wait, self._awaited(matches))
            around = self._follow_rotations(seen, matches)
            if at_any_rate or not (around.is_torn() or seen.is_outdated()):
                return True
            undo()
        ledger.finished, ledger.backups, self._names.learned = kept
        self._missing, self.new_losses = missing, losses
        return False

    def _let_go(self, matches: Mapping[Identity, Found]) -> None:
        for name, log in list(self.logs.items()):
            if isinstance(log, Archive) and (cause := log.take_loss(self._rotate_wait)):
                self.new_losses.append((log.place, cause))
            if log.place.identity in matches and not log.place.packed:
                continue
            if log.place.glob not in self._globs:
                self.logs.pop(name).close()
            elif log.ending and name not in self.logs.waiting:
                self.logs.pop(name).close()
                self._ledger.finish(replace(log.place, modified=log.read_at[1]) if log.read_at else log.place)

    def _awaited(self, matches: Mapping[Identity, Found]) -> set[str]:
        """The last rotation of each log that is still empty: its writer may not have reopened it."""
        rotated = {
            name: log.place
            for name, log in self.logs.items()
            if log.place.identity not in matches and not log.place.packed
        }
        if not rotated:
            return set()
        sizes = {found.path: found.status.st_size for found in matches.values()}
        empty = {path for path in (*sizes, *self._globs.values()) if not sizes.get(path)}
        in_order = sorted(rotated, key=lambda name: rotated[name].modified)
        last = {self._names.family(rotated[name].path): name for name in in_order}
        return {name for family, name in last.items() if family in empty or rotated[name].path in empty}

    def _follow_rotations(self, seen: Inspection, matches: Mapping[Identity, Found]) -> Surroundings:
        unwatched = self._scanned_at is None or time.monotonic() - self._scanned_at > UNWATCHED_SECONDS
        known = [log.place for log in self.logs.values()]
        staying = (log.place.identity for name, log in self.logs.items() if name not in seen.displaced)
        since = min([self._newest, *(place.modified for place in known if place.modified)])
        around = Surroundings(self._names, matches, staying, since)
        tracer = Tracer(around, self._ledger, known)
        for name, place, found in sorted(seen.changed, key=lambda change: change[1].modified):
            if (unwatched or found.status.st_size == place.offset) and tracer.was_refilled(place, found):
                seen.displaced[name] = place
                around.release(found)
        for name in seen.displaced:
            del self.logs[name]
        for place in seen.renamed:
            tracer.note_rename(place)

        newcomers = [Place(found.path, found.identity, found.glob or 0) for found in around.free(matches.values())]
        gone = seen.displaced | {name: self._as_far_as_known(name) for name in seen.deleted}
        missing = self._missing if newcomers else {}
        moved = [*seen.moved, *missing.values(), *self._unread, *newcomers]
        moved += self._absent(matches) if unwatched else ()
        leads, reopened = tracer.successors(gone | missing, moved)
        for name, lead in leads.items():
            self._go_on(name, lead, deleted=seen.deleted.get(name))
        later = {
            log.path: tracer.generations(log, self._globs[log.glob], horizon)
            for log, horizon in self._horizons(moved, matches).items()
        }
        for found, place in itertools.chain(reopened, *later.values()):
            self.logs.add(place, matched=found.glob is not None)
        self._add(around.free(matches.values()))
        for place in moved:
            if place.glob in self._new_globs:
                tracer.pass_over_history(place)
        for name, place in gone.items():
            if name not in leads:
                others_came = bool(later.get(place.path)) and not tracer.logs_after(place)
                self._give_up(name, place, others_came=others_came, may_return=around.is_empty(place.path))
        return around

    def _absent(self, matches: Mapping[Identity, Found]) -> list[Place]:
        """Logs that are named outright and are not there. One may have come and been rotated."""
        keys = self._globs.keys() - {found.glob for found in matches.values()}
        return [Place(self._globs[key], (0, 0), key) for key in keys if not glob.has_magic(self._globs[key])]

    def _as_far_as_known(self, name: str) -> Place:
        """A deleted log that is yet to be read can be known by its content all the same."""
        log = self.logs[name]
        if not log.place.offset:
            with suppress(OSError), log.opened() as file:
                start = replace(log.place, modified=os.fstat(file.fileno()).st_mtime_ns)
                return log_file.after_last_line(file, start, self.logs.max_line)
        return log.place

    def _horizons(self, moved: Iterable[Place], matches: Mapping[Identity, Found]) -> dict[Place, int]:
        """For each log, the time after which a rotated file can be a generation that was never read."""
        families = defaultdict(list)
        for place in moved:
            if place.glob in self._globs and place.glob not in self._new_globs:
                families[self._names.family(place.path)].append(place)
        paths = {*self._globs.values(), *(found.path for found in matches.values())} if families else set()
        horizons: dict[Place, int] = {}
        for family, places in families.items():
            read = [*self._ledger.finished_of(family), *(place for place in places if place.offset)]
            least = self._newest if self._scanned_at is None or not read else 0
            horizon = max([least, *(place.modified for place in read)])
            horizon = min([horizon, *(place.modified - 1 for place in places if place.modified and not place.offset)])
            logs = {family if family in paths else place.path: place.glob for place in places}
            horizons |= {Place(path, (0, 0), key): horizon for path, key in logs.items()}
        return horizons

    def _go_on(self, name: str, lead: Lead, *, deleted: Place | None) -> None:
        found, place = lead
        if deleted and found.head is None:
            self._ledger.note_backup(found)  # the open file has the same lines
            return
        if deleted and not deleted.offset:
            place = found.start(place.glob)
        self._missing.pop(name, None)
        self.logs.add(place, matched=found.glob is not None, name=name)

    def _give_up(self, name: str, place: Place, *, others_came: bool, may_return: bool) -> None:
        if name in self.logs:  # still open, so it is read to its end
            if others_came and place.offset:
                self.new_losses.append((place, "it was deleted, and so may later rotations have been"))
            return
        if place.offset or (place.modified and not others_came):
            self.new_losses.append((place, "it was deleted, emptied or moved away, and no file continues it"))
        if may_return:
            self._missing[name] = place
        elif place.offset:
            # Its archive may yet turn up, and even with this very time may hold more than was read.
            self._ledger.finish(replace(place, modified=place.modified - 1))

    def _add(self, files: Iterable[Found]) -> None:
        by_path = {log.place.path: log for log in self.logs.values() if log.matched}
        for found in sorted(files, key=lambda found: (found.modified, found.path)):
            place = found.start(found.glob or 0)
            if self._from_end and found.glob in self._new_globs:
                place = replace(place, offset=found.status.st_size)  # in case it is unreadable
                with suppress(OSError), found.opened() as file:
                    place = log_file.after_last_line(file, replace(place, offset=0), self.logs.max_line)
            elif any(_is_early_copy(found, by_path[origin]) for origin in origins(found.path) if origin in by_path):
                continue
            by_path[found.path] = self.logs.add(place, matched=True)


def _is_early_copy(found: Found, log: LogFile) -> bool:
    """A copy that is made for rotation waits, unread, until the log is truncated and it takes over."""
    try:
        with found.opened() as copy, log.opened() as original:
            size = found.status.st_size
            alike = log_file.bytes_before(copy, size) == log_file.bytes_before(original, size)
            return alike or not log_file.holds(original, log.place)
    except OSError:
        return False
