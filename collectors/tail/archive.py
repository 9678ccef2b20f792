"""Reading the rest of a log out of the compressed file that rotation made of it."""

import os
import time
from io import FileIO

from spystats.collectors.tail.log_file import SAMPLE_BYTES, LogFile, Piece, Place, Span, fits, stamp_of
from spystats.collectors.tail.unpacking import STEP_BYTES, Damaged, NoDecoder, Unpacked


class Archive(LogFile):
    """Its place counts unpacked bytes. A read does a bounded step of work, and may return no lines yet."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.damaged = False
        """Corrupt, or not yet written to its end. It is tried again when it changes."""
        self._loss: str | None = None
        self._stream: Unpacked | None = None
        self._checked = False
        self._head = self._recent = b""

    def close(self) -> None:
        self._stream, self._recent = None, b""
        super().close()

    def take_loss(self, patience: float) -> str | None:
        """Why lines may be missing, once. A damaged archive is given up when it has not changed for that long."""
        unchanged = self.file and self.read_at == stamp_of(os.fstat(self.file.fileno()))
        if self.damaged and unchanged and time.monotonic() - self.active_at > patience:
            self.ending, self._loss = True, "the archive is corrupt or cut short"
        loss, self._loss = self._loss, None
        return loss

    def read(self, max_line: int) -> tuple[list[Piece], bool]:
        pieces: list[Piece] = []
        with self.opened() as file:
            status = os.fstat(file.fileno())
            try:
                if not self._reach_place(file):
                    return [], True
                pieces, more = self._next_lines(status, max_line)
            except NoDecoder as error:
                self._loss, more = str(error), False
            except Damaged:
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

    def _reach_place(self, file: FileIO) -> bool:
        if self._stream is None:
            self._stream, self._checked, self._recent = Unpacked(file, self.place.path), False, b""
            self._head = self._stream.read(SAMPLE_BYTES)
        if not self._checked:
            # The checksum comes last, and until then damage can pass for lines.
            if not self._stream.read(STEP_BYTES):
                self._stream, self._checked, self.damaged = Unpacked(file, self.place.path), True, False
            return False
        ahead = self.place.offset - SAMPLE_BYTES - self._stream.position
        return ahead <= 0 or not self._stream.read(min(ahead, STEP_BYTES))

    def _next_lines(self, status: os.stat_result, max_line: int) -> tuple[list[Piece], bool]:
        place, stream = self.place, self._stream
        assert stream is not None
        start, wanted = self._next_span(max_line)
        kept = self._recent[len(self._recent) - (stream.position - start) :]
        data = self._recent = kept + stream.read(wanted - len(kept))
        if not fits(place, self._head, data[: place.offset - start]):
            self._loss = "the archive does not go on from what was read of its log"
            if stream.position < place.offset:
                return [], False  # perhaps an early copy, all of which was read
            self.place, self._stream = Place(place.path, place.identity, place.glob, packed=True), None
            return [], True
        span = Span(data, start, self._head, more=len(data) == wanted, ends_in_nul=False, final=True)
        return self._take(span, status, max_line)
