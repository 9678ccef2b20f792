"""Looking at each followed log, to see what has happened to it since the last scan."""

import os
import time
from collections.abc import Container, Mapping

from msgspec.structs import replace

from spystats.collectors.tail import followed, log_file
from spystats.collectors.tail.archive import Archive
from spystats.collectors.tail.followed import Followed
from spystats.collectors.tail.listing import Found
from spystats.collectors.tail.log_file import Identity, LogFile, Place, stamp_of

_DELETED_SECONDS = 2


class Inspection:
    """Brings each log's own fields up to date, and sorts the logs by what the follower must do about them."""

    def __init__(
        self, logs: Followed, matches: Mapping[Identity, Found], rotate_wait: float, awaited: Container[str]
    ) -> None:
        """`awaited` are renamed logs whose writer has yet to move on."""
        self.displaced: dict[str, Place] = {}
        """Their files are gone, or hold something else."""
        self.deleted: dict[str, Place] = {}
        """Still open, but perhaps only replaced by a copy or an archive."""
        self.renamed: list[Place] = []
        self.changed: list[tuple[str, Place, Found]] = []
        """Written to, and still in place as far as their content tells."""
        self._stirred: list[Place] = []
        """Changed with nothing read: they may have been filled, rotated and emptied since the last look."""
        self._logs = logs
        self._rotate_wait = rotate_wait
        newest = set(sorted(matches, key=lambda identity: -matches[identity].modified)[: followed.MAX_OPEN_FILES])
        for name, log in logs.items():
            found, place = None if log.place.packed else matches.get(log.place.identity), log.place
            was_matched, read_at = log.matched, log.read_at
            log.keep_open = found is None or place.identity in newest
            if not self._is_in_place(log, found, may_end=name not in awaited):
                log.place = self.displaced[name] = place  # a copy is named after the path that the content had
            elif place.packed:
                continue
            elif not found and log.is_deleted:
                self.deleted[name] = place
            elif was_matched and (not found or found.path != place.path):
                self.renamed.append(place)
            elif found and log.read_at is None and place.offset:
                self.changed.append((name, place, found))
            elif found and log.read_at is None and read_at:
                self._stirred.append(place)

    @property
    def moved(self) -> list[Place]:
        """The logs that rotation may have touched."""
        return [*self.displaced.values(), *self.deleted.values(), *self.renamed, *self._stirred]

    def is_outdated(self) -> bool:
        """Whether a renamed log was deleted since, as when its compression ends."""
        renamed = (log for name, log in self._logs.items() if not log.matched and name not in self.deleted)
        return any(log.is_deleted and not log.place.packed for log in renamed)

    def _is_in_place(self, log: LogFile, found: Found | None, *, may_end: bool) -> bool:
        """Whether the log's inode is at hand and still holds what was read."""
        if isinstance(log, Archive) and log.file:
            status = os.fstat(log.file.fileno())
            if log.read_at != stamp_of(status):
                log.read_at = None
            return not log.damaged or status.st_nlink > 0
        if found:
            if not (log.file or log.place.offset) and found.status.st_size and found.modified != log.place.modified:
                return False  # nothing vouches for it, and its inode may have been reused for another log's copy
            status, log.matched, log.ending, log.active_at = found.status, True, False, time.monotonic()
            if (found.path, found.glob) != (log.place.path, log.place.glob):
                log.place = replace(log.place, path=found.path, glob=found.glob)
            if not log.keep_open:
                log.close()
        elif log.file:
            status, log.matched = os.fstat(log.file.fileno()), False
            patience = self._rotate_wait if status.st_nlink else min(self._rotate_wait, _DELETED_SECONDS)
            silent = log.read_at == stamp_of(status) and time.monotonic() - log.active_at > patience
            if silent and (may_end or not status.st_nlink):
                log.ending, log.read_at = True, None
        else:
            return False
        if log.read_at == stamp_of(status):
            return True
        log.read_at = None
        if not log.place.offset:
            log.place = replace(log.place, modified=status.st_mtime_ns if status.st_size else 0)
        with self._logs.noting_faults(log.place.path), log.opened() as file:
            return log_file.holds(file, log.place)
        return True
