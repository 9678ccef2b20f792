"""Which log a file is a rotation of, going by its name."""

import os
import re
from collections.abc import Iterable
from zlib import crc32

from spystats.collectors.tail.unpacking import SUFFIXES

_NUMBER_AT_END = re.compile(rb"[._-]\d[\d._-]*\Z")
_NUMBER_IN_NAME = re.compile(rb"[._-]\d[\d._-]*(?=\.\w+$)")
_DATE = rb"(?:19|20)\d\d[._-]?[01]\d[._-]?[0-3]\d[\dT._-]*(?=\.\w+$)"
_DATE_IN_NAME = re.compile(rb"[._-]" + _DATE)
_DATE_AS_NAME = re.compile(rb"(?<![^/])" + _DATE)
_SEPARATOR = re.compile(rb"[._-]")
_DIGITS = re.compile(rb"\d+")
_MOST_LEARNED = 200


class Names:
    """Knows the usual forms, and learns any other from a file that proves to continue a log."""

    def __init__(self, learned: Iterable[tuple[int, bytes]]) -> None:
        self.learned = dict(learned)
        """The log's path, by the checksum of the form; empty for a form that several logs share."""

    def logs_of(self, path: bytes) -> set[bytes]:
        """app.log for app.log.gz, app.log.2, app.log-20270104.xz and app-2027-01-04.log; and the like."""
        plain = plain_name(path)
        logs = {plain, self.family(path), _DATE_IN_NAME.sub(b"", plain)}
        if number := _NUMBER_AT_END.search(plain):  # some of it may be the log's own
            logs.update(plain[: cut.start()] for cut in _SEPARATOR.finditer(plain, number.start()))
        return logs - {path}

    def family(self, path: bytes) -> bytes:
        """One name for a log and all its rotations."""
        plain = plain_name(path)
        if self.learned:
            folder, name = os.path.split(plain)
            for start in (folder, _any_number(folder)):
                for kept in reversed(_cuts(name)):
                    if log := self.learned.get(_form(start, name, kept)):
                        return _usual_family(log)
        return _usual_family(plain)

    def learn(self, log: bytes, rotated: bytes) -> None:
        folder, name = os.path.split(plain_name(rotated))
        # Digits that the log's own name has are no counter.
        kept = max(cut for cut in _cuts(name) if os.path.basename(log).startswith(name[:cut]))
        form = _form(folder if folder == os.path.dirname(log) else _any_number(folder), name, kept)
        self.learned[form] = b"" if form in self.learned else log
        self.learned = dict(list(self.learned.items())[-_MOST_LEARNED:])


def plain_name(path: bytes) -> bytes:
    return os.path.splitext(path)[0] if path.endswith(SUFFIXES) else path


def origins(path: bytes) -> set[bytes]:
    """The paths that this one could be a copy of, if its content agrees: also app.log for app.log.old and app-1.log."""
    folder, name = os.path.split(plain_name(path))
    names = {name[: cut.start()] for cut in _SEPARATOR.finditer(name)} | {_NUMBER_IN_NAME.sub(b"", name)}
    return {os.path.join(folder, origin) for origin in names - {name}}


def is_numbered(path: bytes) -> bool:
    return bool(_DIGITS.search(os.path.basename(plain_name(path))))


def _usual_family(plain: bytes) -> bytes:
    # Minecraft rotates latest.log to 2027-01-04-1.log.gz.
    return _DATE_IN_NAME.sub(b"", _DATE_AS_NAME.sub(b"latest", _NUMBER_AT_END.sub(b"", plain)))


def _cuts(name: bytes) -> list[int]:
    return [0, *(cut.start() for cut in _SEPARATOR.finditer(name)), len(name)]


def _any_number(folder: bytes) -> bytes:
    """Rotations may go to a folder for each month."""
    above, name = os.path.split(folder)
    return os.path.join(above, _DIGITS.sub(b"#", name))


def _form(folder: bytes, name: bytes, kept: int) -> int:
    return crc32(b"\0".join([folder, name[:kept], _DIGITS.sub(b"#", name[kept:])]))
