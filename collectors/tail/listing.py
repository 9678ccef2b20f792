"""Finding files on the disk."""

import glob
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import FileIO

from spystats.collectors.tail.log_file import SAMPLE_BYTES, Identity, Place, identity_of, open_as
from spystats.collectors.tail.unpacking import SUFFIXES, Damaged, Unpacked

_SECOND = 10**9


@dataclass(frozen=True)
class Found:
    path: bytes
    status: os.stat_result
    glob: int | None = None
    """None for a file that only lies beside a log."""

    @property
    def identity(self) -> Identity:
        return identity_of(self.status)

    @property
    def packed(self) -> bool:
        return self.path.endswith(SUFFIXES)

    @property
    def modified(self) -> int:
        return self.status.st_mtime_ns

    @property
    def written(self) -> int:
        """When it was last written at the latest. Some compressors keep only whole seconds."""
        if self.modified % _SECOND:
            return self.modified
        return max(self.modified, min(self.modified + _SECOND - 1, self.status.st_ctime_ns))

    @cached_property
    def head(self) -> bytes | None:
        """The start of its content, if that can be read."""
        with suppress(OSError, Damaged), self.opened() as file:
            return (Unpacked(file, self.path) if self.packed else file).read(SAMPLE_BYTES)
        return None

    def opened(self) -> FileIO:
        return open_as(self.path, self.identity)

    def start(self, glob: int) -> Place:
        """Until a line is read, only its time tells which file it became."""
        return Place(self.path, self.identity, glob, self.modified if self.status.st_size else 0, packed=self.packed)


def matching(globs: Mapping[int, bytes]) -> dict[Identity, Found]:
    """The plain files that some globs match, each with the key of the first that does."""
    matches: dict[Identity, Found] = {}
    for key, pattern in globs.items():
        # A name such as "app[1].log" is meant as it stands, if there is such a file.
        paths = [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern, recursive=True))
        for found in _regular_files(paths, key):
            if not found.packed:
                matches.setdefault(found.identity, found)
    return matches


def files_in(folder: bytes) -> list[Found]:
    return list(_regular_files(entry.path for entry in _entries(folder)))


def files_below(folder: bytes, changed_since: int) -> list[Found]:
    """One level down, in the folders that a file may have entered since then."""
    files = []
    for entry in _entries(folder):
        with suppress(OSError):
            if entry.is_dir() and entry.stat().st_mtime_ns >= changed_since:
                files += files_in(entry.path)
    return files


def _entries(folder: bytes) -> list[os.DirEntry[bytes]]:
    try:
        return list(os.scandir(folder or b"."))
    except OSError:
        return []


def _regular_files(paths: Iterable[bytes], key: int | None = None) -> Iterator[Found]:
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):  # rotation happens beside the link's target
                path = os.path.realpath(path)
                status = os.stat(path)
            if stat.S_ISREG(status.st_mode):
                yield Found(path, status, key)
