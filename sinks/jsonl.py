import asyncio
import os
import stat
from collections.abc import AsyncIterator
from pathlib import Path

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
                if on_disk and (torn := self._torn_line(file.tell())):
                    # Our own half-written row is in the batch being retried. Anyone else's text stays.
                    if torn.startswith(b'{"stat_time"'[: len(torn)]):
                        file.truncate(file.tell() - len(torn))
                    else:
                        file.write(b"\n")
                file.write(lines)
                file.flush()
                if on_disk:
                    os.fsync(file.fileno())
        except OSError as error:
            raise SpystatsError(f"can't write {self.path}: {error.strerror}") from None

    def _torn_line(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(max(0, size - _LONGEST_LINE))
            return file.read().rpartition(b"\n")[2]
