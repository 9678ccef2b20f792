"""Reading a compressed file, whatever compressed it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from io import FileIO
from typing import Any

STEP_BYTES = 1024 * 1024

_MODULES = {
    b".gz": "gzip",
    b".bz2": "bz2",
    b".xz": "lzma",
    b".lzma": "lzma",
    b".zip": "zipfile",
    b".zst": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
    b".lz4": "lz4.frame",
}
SUFFIXES = tuple(_MODULES)


class Damaged(Exception):
    """Corrupt, or not yet written to its end."""


class NoDecoder(Damaged):
    pass


class Unpacked:
    """An archive's content, from its start."""

    def __init__(self, file: FileIO, path: bytes) -> None:
        self.position = 0
        name = _MODULES[os.path.splitext(path)[1]]
        try:
            module = import_module(name)
        except ImportError:
            raise NoDecoder(f"reading the archive needs the Python module {name}") from None
        if not os.fstat(file.fileno()).st_size:
            raise Damaged
        file.seek(0)
        with _as_damage():
            if name == "zipfile":
                archive = module.ZipFile(file)
                [member] = archive.infolist()
                self._stream: Any = archive.open(member)
            else:
                self._stream = module.open(file)

    def read(self, size: int) -> bytes:
        with _as_damage():
            data: bytes = self._stream.read(size)
        self.position += len(data)
        return data


@contextmanager
def _as_damage() -> Iterator[None]:
    """Each module has errors of its own. Some are OSErrors, but only the disk's have a number."""
    try:
        yield
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise Damaged from error
