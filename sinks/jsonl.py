import asyncio
import fcntl
import os
import stat
from collections.abc import AsyncIterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from spystats.sdk import Batch, Sink, SpystatsError, Writer

_LONGEST_LINE = 2**19


class Jsonl(Sink):
    """One JSON object a row, appended to a file. At least once: `batch` and `row` identify a repeat."""

    path: Path
    """The file, which may be rotated at any time. `/dev/stdout` prints the rows."""

    @property
    def destination(self) -> str:
        return f"jsonl:{self.path}"

    async def open(self) -> AsyncIterator[Writer]:
        await asyncio.to_thread(self._append, b"")
        yield self._write

    async def _write(self, batch: Batch) -> None:
        lines = [{**row._asdict(), "batch": batch.id, "row": number} for number, row in enumerate(batch.rows())]
        await asyncio.to_thread(self._append, msgspec.json.Encoder().encode_lines(lines))

    def _append(self, lines: bytes) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab") as file:
                on_disk = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
                if on_disk:
                    fcntl.flock(file, fcntl.LOCK_EX)  # another agent's write under way would look torn
                    self._end_last_line(file)
                file.write(lines)
                file.flush()
                if on_disk:
                    os.fsync(file.fileno())
        except OSError as error:
            raise SpystatsError(f"can't write {self.path}: {error.strerror}") from None

    def _end_last_line(self, file: BinaryIO) -> None:
        """Our own half-written row is in the batch being retried. Any other text stays."""
        size = file.seek(0, os.SEEK_END)
        with self.path.open("rb") as reader:
            reader.seek(max(0, size - _LONGEST_LINE))
            last = reader.read().rpartition(b"\n")[2]
        if last and _is_half_a_row(last):
            file.truncate(size - len(last))
        elif last:
            file.write(b"\n")


def _is_half_a_row(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return line.startswith(b'{"stat_time"'[: len(line)])
    return False
