"""One log file: how far it has been read, and whether it is still the file that was read."""

import codecs
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import NamedTuple
from zlib import crc32

import msgspec

SAMPLE_BYTES = 1024
_READ_BYTES = 512 * 1024
_NULS = re.compile(rb"\0*")
_LINE_END = re.compile(rb"[\r\n]")

Identity = tuple[int, int]
"""Device and inode."""


class Place(msgspec.Struct, array_like=True, frozen=True):
    """What is saved of a file. Inodes are reused and files emptied, so checksums say what was read."""

    path: bytes
    identity: Identity
    glob: int
    """The checksum of the glob that found it."""
    modified: int = 0
    offset: int = 0
    first_line: int | None = None
    last_bytes: int | None = None
    in_long_line: bool = False
    packed: bool = False
    """The file is compressed."""


class Piece(NamedTuple):
    lines: bytes
    too_long: int
    place: Place
    """Where reading goes on after it."""


class Span(NamedTuple):
    """Bytes of a log, from a little before its place."""

    data: bytes
    start: int
    head: bytes
    more: bool
    ends_in_nul: bool
    final: bool
    """A last line needs no line end."""


class NotText(OSError):
    pass


def identity_of(status: os.stat_result) -> Identity:
    return status.st_dev, status.st_ino


def stamp_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def open_as(path: bytes, identity: Identity) -> FileIO:
    """Another file that has taken the path since counts as none."""
    # A pipe put in the file's place would block an ordinary open.
    file = FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    if identity_of(os.fstat(file.fileno())) != identity:
        file.close()
        raise FileNotFoundError
    return file


def bytes_before(file: FileIO, offset: int) -> bytes:
    start = max(0, offset - SAMPLE_BYTES)
    return os.pread(file.fileno(), offset - start, start)


def holds(file: FileIO, place: Place) -> bool:
    """Whether the file has what was read up to this place."""
    if place.last_bytes is None:
        return os.fstat(file.fileno()).st_size >= place.offset
    return fits(place, os.pread(file.fileno(), SAMPLE_BYTES, 0), bytes_before(file, place.offset))


def fits(place: Place, head: bytes, before: bytes) -> bool:
    """As `holds`, given the content's start and its bytes before the place."""
    return place.last_bytes is None or (first_line(head, place.offset), crc32(before)) == (
        place.first_line,
        place.last_bytes,
    )


def after_last_line(file: FileIO, place: Place, max_line: int) -> Place:
    """The place from which only new lines are read, and the one being written."""
    size = os.fstat(file.fileno()).st_size
    start = max(0, size - max_line)
    end = _after_line_end(os.pread(file.fileno(), size - start, start), 0, max_line)
    offset = start + end
    place = msgspec.structs.replace(place, in_long_line=start > 0 and not end)
    return moved(place, offset, os.pread(file.fileno(), SAMPLE_BYTES, 0), bytes_before(file, offset))


class LogFile:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.file: FileIO | None = None
        self.keep_open = True
        self.matched = False
        """Whether a glob finds it at present."""
        self.read_at: tuple[int, int] | None = None
        """Its size and modification time when it was last read to the end."""
        self.active_at = time.monotonic()
        self.ending = False
        """Nothing more will be written, so a last line needs no line end."""

    @property
    def is_deleted(self) -> bool:
        return self.file is not None and not os.fstat(self.file.fileno()).st_nlink

    @contextmanager
    def opened(self) -> Iterator[FileIO]:
        if self.file is None:
            self.file = open_as(self.place.path, self.place.identity)
        try:
            yield self.file
        finally:
            if not self.keep_open:
                self.close()

    def close(self) -> None:
        if self.file is not None:
            self.file.close()
            self.file = None

    def read(self, max_line: int) -> tuple[list[Piece], bool]:
        """The next whole lines, in pieces of at most a line's limit, and whether more are waiting."""
        place = self.place
        start, wanted = self._next_span(max_line)
        with self.opened() as file:
            status = os.fstat(file.fileno())
            data = os.pread(file.fileno(), wanted, start)
            head = os.pread(file.fileno(), SAMPLE_BYTES, 0) if start else data[:SAMPLE_BYTES]
            ends_in_nul = bytes_before(file, status.st_size).endswith(b"\0")
            # Checked after the read, so that a file emptied and refilled meanwhile is not read from its middle.
            if not holds(file, place):
                return [], False
        return self._take(Span(data, start, head, len(data) == wanted, ends_in_nul, self.ending), status, max_line)

    def _next_span(self, max_line: int) -> tuple[int, int]:
        """Its start and length."""
        return max(0, self.place.offset - SAMPLE_BYTES), SAMPLE_BYTES + max(_READ_BYTES, 2 * max_line)

    def _take(self, span: Span, status: os.stat_result, max_line: int) -> tuple[list[Piece], bool]:
        data, start, head, more, ends_in_nul, final = span
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise NotText(0, "it is in UTF-16; have it written in UTF-8")
        place = msgspec.structs.replace(self.place, modified=status.st_mtime_ns)
        pieces, at = [], place.offset - start
        while at < len(data):
            lines, too_long, in_long_line = b"", 0, place.in_long_line
            if data[at] == 0:
                # A writer that does not append leaves a hole after a truncation. At the end, it is room for later.
                if ends_in_nul:
                    more = False
                    break
                end = _NULS.match(data, at).end()  # type: ignore[union-attr]
            elif in_long_line:
                found = _LINE_END.search(data, at)
                end, in_long_line = (found.end(), False) if found else (len(data), True)
            elif end := _after_line_end(data, at, at + max_line + 1):
                lines = data[at:end]
            elif len(data) - at > max_line and not (ends_in_nul and data[at + max_line] == 0):
                end, too_long, in_long_line = at + max_line, 1, True
            elif final and not more:
                lines, end = data[at:], len(data)
            else:
                break
            place = moved(place, start + end, head, data[max(0, end - SAMPLE_BYTES) : end])
            place = msgspec.structs.replace(place, in_long_line=in_long_line)
            pieces.append(Piece(lines, too_long, place))
            at = end
        if place.offset:
            self.place = place
        if pieces:
            self.active_at = time.monotonic()
        more = more and bool(pieces)
        self.read_at = None if more else stamp_of(status)
        return pieces, more


def _after_line_end(data: bytes, start: int, stop: int) -> int:
    """Just past the last line end in a span, or 0."""
    newline = data.rfind(b"\n", start, stop)
    return max(newline, data.rfind(b"\r", max(start, newline), stop)) + 1


def first_line(head: bytes, offset: int) -> int:
    return crc32(head[:offset].partition(b"\n")[0])


def moved(place: Place, offset: int, head: bytes, before: bytes) -> Place:
    if not offset:
        return place
    return msgspec.structs.replace(place, offset=offset, first_line=first_line(head, offset), last_bytes=crc32(before))
