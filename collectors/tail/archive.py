"""Reading the rest of a log out of the gzip file that rotation made of it."""

import gzip
import os
import time
import zlib

from spystats.collectors.tail.log_file import SAMPLE_BYTES, LogFile, Piece, Place, Span, fits, stamp_of

DAMAGE = (gzip.BadGzipFile, EOFError, zlib.error)
STEP_BYTES = 1024 * 1024


class Archive(LogFile):
    """Its place counts unpacked bytes. A read does a bounded step of work, and may return no lines yet."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.damaged = False
        """Corrupt, or not yet written to its end. It is tried again when it changes."""
        self.gap = False
        """It turned out not to continue the log that it was taken for."""
        self._stream: gzip.GzipFile | None = None
        self._checked = False
        self._head = self._recent = b""

    def close(self) -> None:
        self._stream, self._recent = None, b""
        super().close()

    def read(self, max_line: int) -> tuple[list[Piece], bool]:
        with self.opened() as file:
            status = os.fstat(file.fileno())
            try:
                if self._stream is None:
                    file.seek(0)
                    self._stream, self._checked, self._recent = gzip.GzipFile(fileobj=file), False, b""
                    self._head = self._stream.read(SAMPLE_BYTES)
                    if not status.st_size:
                        raise EOFError
                if not self._reach_place(self._stream):
                    return [], True
                pieces, more = self._next_lines(self._stream, status, max_line)
            except DAMAGE:
                self._stream, self.damaged = None, True
                self.read_at, self.active_at = stamp_of(status), time.monotonic()
                return [], False
            except OSError:
                self._stream = None
                raise
        if not more:
            self._stream, self._recent = None, b""
            self.ending, self.read_at = True, stamp_of(status)
        return pieces, more

    def _reach_place(self, stream: gzip.GzipFile) -> bool:
        if not self._checked:
            # The checksum comes last, and until then damage can pass for lines.
            if not stream.read(STEP_BYTES):
                self._checked, self.damaged = True, False
                stream.rewind()
            return False
        ahead = self.place.offset - SAMPLE_BYTES - stream.tell()
        return ahead <= 0 or not stream.read(min(ahead, STEP_BYTES))

    def _next_lines(self, stream: gzip.GzipFile, status: os.stat_result, max_line: int) -> tuple[list[Piece], bool]:
        place = self.place
        start, wanted = self._next_span(max_line)
        kept = self._recent[len(self._recent) - (stream.tell() - start) :]
        data = self._recent = kept + stream.read(wanted - len(kept))
        if not fits(place, self._head, data[: place.offset - start]):
            self.gap = True
            if stream.tell() < place.offset:
                return [], False  # perhaps an early copy, all of which was read
            self.place, self._recent = Place(place.path, place.identity, place.glob, packed=True), b""
            stream.rewind()
            return [], True
        span = Span(data, start, self._head, more=len(data) == wanted, ends_in_nul=False, final=True)
        return self._take(span, status, max_line)
