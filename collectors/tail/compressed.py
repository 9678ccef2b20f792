"""Telling which compressed file a log became, and which hold lines that nobody has read."""

import gzip
import os
from collections.abc import Iterable
from contextlib import suppress
from io import BufferedIOBase
from typing import NamedTuple

from spystats.collectors.tail import log_file
from spystats.collectors.tail.archive import DAMAGE, STEP_BYTES, Archive
from spystats.collectors.tail.log_file import SAMPLE_BYTES, LogFile, Place, open_to_read
from spystats.collectors.tail.rotation import COMPRESSED, Found, files_in, start_of, without_number

_SECOND = 10**9


class Sample(NamedTuple):
    head: bytes
    length: int
    last_bytes: bytes


def plain_name(path: bytes) -> bytes:
    return os.path.splitext(path)[0] if path.endswith(COMPRESSED) else path


def family(path: bytes) -> bytes:
    """app.log for app.log, app.log.1 and app.log.2.gz."""
    return without_number(plain_name(path))


def is_gzip(found: Found) -> bool:
    return found.path.endswith(b".gz")


def archives_in(folder: bytes) -> list[Found]:
    """Oldest first. One whose rotated original is still there is being written, or adds nothing."""
    rotated = {found.path for found in files_in(folder) if family(found.path) != found.path}
    archives = (found for found in files_in(folder, compressed=True) if plain_name(found.path) not in rotated)
    return sorted(archives, key=lambda found: found.status.st_mtime_ns)


def is_recent(found: Found, place: Place) -> bool:
    """Whether it is no older than what was read. Some compressors keep only whole seconds."""
    modified = found.status.st_mtime_ns
    return modified >= place.modified or modified == place.modified // _SECOND * _SECOND


def successor(place: Place, archives: Iterable[Found]) -> Found | None:
    """The archive that starts like a log. Reading it finds out whether the rest agrees."""
    recent = [found for found in archives if is_recent(found, place)]
    alike = [found for found in recent if starts_like(found, place)]
    if len(alike) > 1:  # every generation has the same heading, or some are backups
        best = next((found for found in alike if holds(found, place)), alike[0])
        for later in alike[alike.index(best) + 1 :]:
            if is_copy(best, Archive(start_of(later, place.glob, packed=True)), unfinished=False):
                best = later
        return best
    unfinished = (found for found in recent if _unpack(found.path, SAMPLE_BYTES) is None)
    return alike[0] if alike else next(unfinished, None)


def starts_like(found: Found, place: Place) -> bool:
    sample = _unpack(found.path, min(place.offset, SAMPLE_BYTES))
    return sample is not None and log_file.first_line(sample.head, place.offset) == place.first_line


def holds(found: Found, place: Place) -> bool:
    sample = _unpack(found.path, place.offset) if starts_like(found, place) else None
    return sample is not None and log_file.fits(place, sample.head, sample.last_bytes)


def is_copy(found: Found, log: LogFile, *, unfinished: bool = True) -> bool:
    """Whether all that an archive holds is in another file. `unfinished` is the answer if only its start can tell."""
    start = _unpack(found.path, SAMPLE_BYTES)
    if start is None or start != _sample_of(log, start.length):
        return False
    whole = _unpack(found.path, None)
    return unfinished if whole is None else whole == _sample_of(log, whole.length)


def _sample_of(log: LogFile, length: int) -> Sample | None:
    if log.place.packed:
        return _unpack(log.place.path, length)
    with suppress(OSError), log.opened() as file:
        head = log_file.bytes_before(file, min(length, SAMPLE_BYTES))
        return Sample(head, length, log_file.bytes_before(file, length))
    return None


def _unpack(path: bytes, length: int | None) -> Sample | None:
    """Of an archive's first bytes, or all; None if they can't be read."""
    with suppress(OSError, *DAMAGE), open_to_read(path) as file, gzip.GzipFile(fileobj=file) as stream:
        if os.fstat(file.fileno()).st_size:
            return _sample(stream, length)
    return None


def _sample(stream: BufferedIOBase, length: int | None) -> Sample:
    head, done, last_bytes = b"", 0, b""
    while data := stream.read1(STEP_BYTES if length is None else min(STEP_BYTES, length - done)):
        head += data[: SAMPLE_BYTES - len(head)]
        last_bytes = (last_bytes + data[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
        done += len(data)
    return Sample(head, done, last_bytes)
