"""What is remembered of rotated files that are not followed, so that they are not taken for new ones."""

from collections.abc import Iterable
from zlib import crc32

from msgspec.structs import replace

from spystats.collectors.tail.listing import Found
from spystats.collectors.tail.log_file import Place
from spystats.collectors.tail.names import Names

FINISHED_PER_LOG = 8
_MOST_FINISHED = 500
_MOST_BACKUPS = 100


class Ledger:
    def __init__(self, names: Names, finished: Iterable[Place], backups: Iterable[int]) -> None:
        self.names = names
        self.finished = list(finished)
        """The last files that were let go, each with its family's checksum for a path."""
        self.backups = list(backups)

    def finish(self, place: Place) -> None:
        if place.last_bytes is None and not place.packed:
            return
        surplus = self.finished_of(place.path)[: 1 - FINISHED_PER_LOG]
        kept = [old for old in self.finished if old not in surplus]
        self.finished = [*kept, replace(place, path=self._key(place.path))][-_MOST_FINISHED:]

    def forget(self, place: Place) -> None:
        self.finished.remove(replace(place, path=self._key(place.path)))

    def finished_of(self, path: bytes) -> list[Place]:
        """Oldest first."""
        key = self._key(path)
        return sorted((old for old in self.finished if old.path == key), key=lambda old: old.modified)

    def note_backup(self, found: Found) -> None:
        """Once its original is rotated, it can no longer be told from a generation."""
        if not self.is_backup(found):
            self.backups = [*self.backups, self._mark(found)][-_MOST_BACKUPS:]

    def is_backup(self, found: Found) -> bool:
        return self._mark(found) in self.backups

    def _key(self, path: bytes) -> bytes:
        return crc32(self.names.family(path)).to_bytes(4)

    def _mark(self, found: Found) -> int:
        """It outlasts renaming and compression."""
        return crc32(self._key(found.path) + str(found.modified).encode())
