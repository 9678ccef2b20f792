"""Recognising the files that rotation makes of a log, by name and by content."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from spystats.collectors.tail import log_file
from spystats.collectors.tail.log_file import LogFile, Place, identity_of, open_to_read

COMPRESSED = (b".gz", b".bz2", b".xz", b".zst", b".lz4", b".zip")
_ROTATION_SUFFIX = re.compile(rb"[._-]\d[\d._-]*\Z")
_NUMBER_IN_NAME = re.compile(rb"[._-]\d[\d._-]*(?=\.\w+$)")


class Found(NamedTuple):
    path: bytes
    status: os.stat_result
    glob: int | None
    """None for a file that only lies beside a log."""


def _repeats_one_line(sample: bytes) -> bool:
    """A new file would look just the same."""
    cut_off, *lines = sample.splitlines() or [b""]
    return len(set(lines)) == 1 and lines[0].endswith(cut_off)


def files_in(folder: bytes, *, compressed: bool = False) -> list[Found]:
    try:
        paths = (os.path.join(folder, name) for name in os.listdir(folder))
        return list(regular_files(paths, None, compressed=compressed))
    except OSError:
        return []


def regular_files(paths: Iterable[bytes], checksum: int | None, *, compressed: bool = False) -> Iterator[Found]:
    for path in paths:
        with suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):  # rotation happens beside the link's target
                path = os.path.realpath(path)
                status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and path.endswith(COMPRESSED) == compressed:
                yield Found(path, status, checksum)


def origins(path: bytes) -> set[bytes]:
    """The paths that this one could be a rotation of: app.log for app.log.1, app.log-0131 and app-0131.log."""
    folder, name = os.path.split(path)
    names = {name[: cut.start()] for cut in re.finditer(rb"[._-]", name)} | {_NUMBER_IN_NAME.sub(b"", name)}
    return {os.path.join(folder, origin) for origin in names - {name}}


def is_copy(found: Found, log: LogFile) -> bool:
    """A copy that is made for rotation waits, unread, until the log is truncated and it takes over."""
    try:
        with open_to_read(found.path) as copy, log.opened() as original:
            size = found.status.st_size
            alike = log_file.bytes_before(copy, size) == log_file.bytes_before(original, size)
            return alike or not log_file.holds(original, log.place)
    except OSError:
        return False


def place_in(found: Found, place: Place, max_line: int, *, as_copy: bool) -> Place | None:
    """Where to go on in a file that has a log's inode or may be its copy; None if it holds something else."""
    moved = msgspec.structs.replace(place, path=found.path, identity=identity_of(found.status))
    if place.last_bytes is None:  # nothing was read that could vouch for it
        related = place.path in {found.path, *origins(found.path)}
        return moved if related and not as_copy and found.status.st_size >= place.offset else None
    with suppress(OSError), open_to_read(found.path) as file:
        if log_file.holds(file, place):
            older = found.status.st_mtime_ns < place.modified
            by_chance = found.path == place.path and _repeats_one_line(log_file.bytes_before(file, place.offset))
            return None if as_copy and (older or by_chance) else moved
        # Lines were written, and read, between the copying and the truncation.
        shorter = found.status.st_size < place.offset
        if as_copy and shorter and found.path != place.path and log_file.starts_like(file, place):
            return log_file.after_last_line(file, moved, max_line)
    return None


def without_number(path: bytes) -> bytes:
    """app.log for app.log.1 and app.log-0131."""
    return _ROTATION_SUFFIX.sub(b"", path)


def start_of(found: Found, glob: int, *, packed: bool = False) -> Place:
    """Until a line is read, only its time tells which archive a file became."""
    modified = found.status.st_mtime_ns if found.status.st_size else 0
    return Place(found.path, identity_of(found.status), glob, modified, packed=packed)
