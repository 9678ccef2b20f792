"""A folder of logs with a `tail` on it, and the ways to rotate them."""

import bz2
import gzip
import io
import itertools
import lzma
import os
import subprocess
import time
import zipfile
from collections import Counter
from pathlib import Path

from spystats.collectors.tail import Tail
from support.programs import program
from support.waiting import wait_for


class Logs:
    """Numbered lines in a folder, and a `tail` that looks at them only inside `settle`."""

    def __init__(self, folder, running):
        self.folder, self.log = folder, folder / "app.log"
        self.written, self.seen = Counter(), Counter()
        self.tail = self._state = None
        self._running = running
        self._numbers = itertools.count(1)

    def lines(self, count):
        names = [f"n{next(self._numbers)}" for _ in range(count)]
        self.written.update(names)
        return "".join(f"line {name}\n" for name in names)

    def repeat(self, *names):
        """Lines that nothing tells from those of another day."""
        self.written.update(names)
        self.append("".join(f"line {name}\n" for name in names))

    def write(self, count=3, path=None):
        self.append(self.lines(count), path)

    def append(self, text, path=None):
        with (path or self.log).open("ab") as file:
            file.write(text if isinstance(text, bytes) else text.encode())

    def start(self, *globs, **settings):
        self._globs = globs or getattr(self, "_globs", ["app.log"])
        tail = Tail(
            files=[str(self.folder / glob) for glob in self._globs],
            pattern=r"^line (?P<label>\w+)$",
            metrics=[{"key": "lines", "by": ["label"]}],
            poll="1ms",
            **settings,
        )
        self.tail = self._running(tail, state=self._state)

    def stop(self):
        self.tail.close()
        self._collect()
        self._state = self.tail.bench.state

    def settle(self):
        """Until two scans in a row find nothing to read. The first may have begun before the last change."""
        figures, quiet = self.tail.intake.figures, 0
        while quiet < 2:
            figures.pop("files_behind", None)
            self.tail.wait_until(lambda: "files_behind" in figures)
            quiet = 0 if figures["files_behind"] else quiet + 1
        self._collect()
        return self.seen

    def check(self):
        assert self.settle() == self.written

    def open_files(self):
        links = (Path(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
        return [link for link in links if link.exists() and not link.is_dir() and str(self.folder) in os.readlink(link)]

    def let_go(self):
        """Until only the log is open and, while that is empty, its last plain rotation."""
        most = 1 if self.log.exists() and self.log.stat().st_size else 2
        self.tail.wait_until(lambda: len(self.open_files()) <= most)

    def _collect(self):
        for row in self.tail.rows(allow_rejected=True):
            self.seen[row.string_value] += row.numeric_value


def tick(logs):
    """Files have a coarse clock, and real rotations are further apart than its ticks."""
    clock, now = logs.folder / "clock", time.time_ns()
    wait_for(lambda: clock.touch() or clock.stat().st_mtime_ns > now)


def logrotate(logs, *options):
    rules = logs.folder / "rules"
    rules.write_text("\n".join([f"{logs.log} {{", "rotate 99", "compress", *options, "}\n"]))
    rules.chmod(0o644)
    subprocess.run([program("logrotate", "logrotate"), "-f", "-s", logs.folder / "state", rules], check=True)
    tick(logs)


def pack(logs, name="app.log.1.gz", damage=lambda packed: packed):
    """As programs do that rotate their own logs: the archive gets a time of its own."""
    packed = gzip.compress(logs.log.read_bytes(), 0)
    tick(logs)
    (logs.folder / name).write_bytes(damage(packed))
    logs.log.unlink()
    logs.log.touch()
    return packed


def lost(logs):
    return logs.tail.intake.figures["files_lost"]


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("app.log", content)
    return packed.getvalue()


PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zip": zipped, ".log": bytes}


def roll(logs, name):
    """As log4j does."""
    path = logs.folder / name
    path.parent.mkdir(exist_ok=True)
    tick(logs)
    if path.suffix == ".log":
        logs.log.rename(path)
    else:
        path.write_bytes(PACKERS[path.suffix](logs.log.read_bytes()))
        logs.log.unlink()
    logs.log.touch()
    tick(logs)
