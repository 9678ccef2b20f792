"""What the content of a file, plain or compressed, says about where it came from."""

import re
from contextlib import suppress
from typing import NamedTuple

from spystats.collectors.tail import log_file
from spystats.collectors.tail.listing import Found
from spystats.collectors.tail.log_file import SAMPLE_BYTES, Place, bytes_before
from spystats.collectors.tail.unpacking import STEP_BYTES, Damaged, Unpacked

_DATE = re.compile(
    rb"(?:19|20)\d\d[/.-]?[01]\d[/.-]?[0-3]\d|[0-3]\d[/.-][0-3]\d[/.-](?:19|20)\d\d|\b[12]\d{9}"
    rb"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[ /-]+\d"
)
_DIGITS = re.compile(rb"\d+")
_LARGE_BYTES = 64 * 1024
_NS_TO_WRITE_A_BYTE = 200


class Sample(NamedTuple):
    """Of a file's first `length` bytes."""

    head: bytes
    length: int
    last_bytes: bytes

    @property
    def is_dated(self) -> bool:
        """Then no other generation has the same content."""
        return bool(_DATE.search(self.head) and _DATE.search(self.last_bytes)) and not self.repeats_one_line

    @property
    def is_distinctive(self) -> bool:
        """Dated, or with a counter or a clock in its lines: no other generation is likely to start like it."""
        lines = self.head.splitlines()
        counts = len(lines) == len(set(lines)) > len({_DIGITS.sub(b"", line) for line in lines})
        return counts or self.is_dated

    @property
    def repeats_one_line(self) -> bool:
        cut_off, *lines = self.last_bytes.splitlines() or [b""]
        return len(set(lines)) == 1 and lines[0].endswith(cut_off)


def sample(found: Found, length: int | None = None) -> Sample | None:
    """Of at most `length` bytes; None if they can't be read."""
    if length is not None and length <= SAMPLE_BYTES:
        head = found.head and found.head[:length]
        return None if head is None else Sample(head, len(head), head)
    with suppress(OSError, Damaged), found.opened() as file:
        if found.packed:
            return _sample_unpacked(Unpacked(file, found.path), length)
        length = found.status.st_size if length is None else min(length, found.status.st_size)
        return Sample(bytes_before(file, min(length, SAMPLE_BYTES)), length, bytes_before(file, length))
    return None


def starts_like(found: Found, place: Place) -> bool:
    return found.head is not None and log_file.first_line(found.head, place.offset) == place.first_line


def surely_continues(found: Found, place: Place) -> bool:
    """A date in the first line spares unpacking a large archive twice. Reading it checks the rest."""
    is_large = found.packed and found.status.st_size > STEP_BYTES
    return is_large and starts_like(found, place) and bool(_DATE.search((found.head or b"").partition(b"\n")[0]))


def held(found: Found, place: Place) -> Sample | None:
    """What was read up to a place, if the file has it."""
    part = sample(found, place.offset) if starts_like(found, place) else None
    return part if part and part.length == place.offset and log_file.fits(place, part.head, part.last_bytes) else None


def ends_at(found: Found, length: int) -> bool:
    part = sample(found, length + 1)
    return part is not None and part.length == length


def end_of(found: Found, glob: int) -> Place | None:
    whole = sample(found)
    return whole and log_file.moved(found.start(glob), whole.length, whole.head, whole.last_bytes)


def is_backup(copy: Found, original: Found, *, live: bool, unbroken: bool = False) -> bool:
    """Whether `copy` was taken from `original`, and is no generation of its own that has the same lines.

    `live` says that the original is the log itself, which rotation would have emptied after the copy.
    `unbroken` says that it is known not to have been emptied.
    """
    start = sample(copy, SAMPLE_BYTES)
    if start is None or start != sample(original, start.length) or not (live or start.is_distinctive):
        return False
    whole = sample(copy)
    if whole is None:  # still being written
        return live or start.is_dated
    if whole != sample(original, whole.length):
        return False
    if unbroken:
        return True
    later_by = original.written - copy.written
    if whole.is_dated or (live and (later_by < 0 or (later_by == 0 and whole.is_distinctive))):
        return True
    # What was written after a backup is longer than the backup. A large log is not refilled in a moment.
    too_soon = live and whole.length > _LARGE_BYTES and later_by < whole.length * _NS_TO_WRITE_A_BYTE
    return later_by >= 0 and (whole.is_distinctive or too_soon) and not ends_at(original, whole.length)


def _sample_unpacked(stream: Unpacked, length: int | None) -> Sample:
    head = last_bytes = b""
    while data := stream.read(STEP_BYTES if length is None else min(STEP_BYTES, length - stream.position)):
        head += data[: SAMPLE_BYTES - len(head)]
        last_bytes = (last_bytes + data[-SAMPLE_BYTES:])[-SAMPLE_BYTES:]
    return Sample(head, stream.position, last_bytes)
