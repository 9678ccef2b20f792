"""Which archives hold lines that were read, or are being read, in another file."""

from collections.abc import Iterable, Mapping, Sequence
from zlib import crc32

import msgspec

from spystats.collectors.tail import compressed
from spystats.collectors.tail.archive import Archive
from spystats.collectors.tail.log_file import Identity, LogFile, Place, identity_of, stamp_of
from spystats.collectors.tail.rotation import Found, start_of

_FINISHED_PER_LOG = 3
_MOST_FINISHED = 500
_MOST_JUDGED = 10_000


class Ledger:
    def __init__(self, logs: Mapping[str, LogFile], finished: Iterable[Place]) -> None:
        """`logs` is the follower's own table, which goes on changing."""
        self._logs = logs
        self.finished = list(finished)
        self._judged: set[tuple[Identity, tuple[int, int]]] = set()
        """Archives that were found to hold nothing new."""

    def finish(self, place: Place) -> None:
        if place.last_bytes is not None:
            surplus = sorted(self.finished_of(place), key=lambda old: old.modified)[: 1 - _FINISHED_PER_LOG]
            kept = [old for old in self.finished if old not in surplus]
            self.finished = [*kept, msgspec.structs.replace(place, path=_family_key(place))][-_MOST_FINISHED:]

    def archive_of(self, place: Place, archives: Sequence[Found]) -> Found | None:
        free = self._unfollowed(archives)
        same = [found for found in free if place.packed and found.status.st_ino == place.identity[1]]
        if place.last_bytes is None:
            of_its_time = [found for found in free if found.status.st_mtime_ns == place.modified]
            return next(iter(same or self.unread(place, of_its_time, archives)), None)
        if same and compressed.starts_like(same[0], place):
            return same[0]
        recent = [found for found in free if compressed.is_recent(found, place)]
        return compressed.successor(place, self._unfinished(place, recent, archives))

    def was_copied_early(self, place: Place, archives: Sequence[Found]) -> bool:
        """Lines were written, and read, between the copying and the truncation: the archive has no others."""
        made_since = (found for found in self._unfollowed(archives) if found.status.st_ctime_ns >= place.modified)
        if any(compressed.starts_like(found, place) for found in self._unfinished(place, list(made_since), archives)):
            self.finish(place)
            return True
        return False

    def unread(self, place: Place, archives: Sequence[Found], every: Sequence[Found]) -> list[Found]:
        """Without the archives of files that were read or are being read, and without backups of later ones."""
        archives = self._unfollowed(archives)
        versions = {(identity_of(found.status), stamp_of(found.status)): found for found in archives}
        if versions.keys() <= self._judged:
            return []
        family = compressed.family(place.path)
        others = [log for log in self._logs.values() if compressed.family(log.place.path) == family]
        new: list[Found] = []
        for found in reversed(self._unfinished(place, archives, every)):
            if not any(compressed.is_copy(found, log) for log in others):
                new.insert(0, found)
                others.append(Archive(start_of(found, place.glob, packed=True)))
        if len(self._judged) > _MOST_JUDGED:
            self._judged.clear()
        self._judged.update(version for version, found in versions.items() if found not in new)
        return new

    def _unfollowed(self, archives: Iterable[Found]) -> list[Found]:
        followed = {log.place.identity for log in self._logs.values() if log.place.packed}
        return [found for found in archives if identity_of(found.status) not in followed]

    def _unfinished(self, place: Place, archives: Sequence[Found], every: Sequence[Found]) -> list[Found]:
        """A file that was let go accounts for one archive at most, since later ones may have the same lines."""
        left, taken = list(archives), set()
        for old in sorted(self.finished_of(place), key=lambda old: old.modified) if left else ():
            for found in every:
                if found.path in taken or not compressed.is_recent(found, old):
                    continue
                if compressed.holds(found, old) if found in left else compressed.starts_like(found, old):
                    taken.add(found.path)
                    break
        return [found for found in left if found.path not in taken]

    def finished_of(self, place: Place) -> list[Place]:
        key = _family_key(place)
        return [old for old in self.finished if old.path == key]


def _family_key(place: Place) -> bytes:
    return crc32(compressed.family(place.path)).to_bytes(4)
