"""Telling a config file that is only partly written from an edit. Much of a file's start is valid TOML."""

import asyncio
import fcntl
import signal
import sys
import time
from pathlib import Path

from spystats.agent.config import Config
from spystats.agent.config_file import NO_FILE, ConfigFile, read_file
from spystats.sdk import ConfigError

_QUIET_SECONDS = 0.5

_ON_PURPOSE = {
    "collectors": "put `collectors = []` on its first line",
    "sinks": "put `sinks = []` on its first line",
    **{table: f"leave an empty [{table}]" for table in ("agent", "http", "dimensions")},
}
"""The sections whose loss would lose, misplace or expose data, and how to do without one."""


async def refuse_half_written(old: Config, new: Config) -> None:
    if new.file is NO_FILE:
        return
    if fault := _cut_short(old.file, new.file) or _lost_token(old, new) or await _still_written(new.file):
        raise ConfigError(f"{new.source}: {fault}")


def _cut_short(old: ConfigFile, new: ConfigFile) -> str | None:
    if old.tables and not new.tables:
        return "the file is empty"
    rest = old.text.removeprefix(new.text)
    if rest not in (old.text, "") and not new.text.endswith("\n") and rest[0] not in "\r\n":
        return "the file breaks off in the middle of a line; if that is meant, end the line"
    lost = None
    for section in reversed(old.tables):
        if section in new.tables:
            break
        if old.tables[section] and section in _ON_PURPOSE:
            lost = section
    return lost and f'the file ends before its "{lost}", as if half written; if that is meant, {_ON_PURPOSE[lost]}'


def _lost_token(old: Config, new: Config) -> str | None:
    """A `token_file` can be half written too."""
    if old.http.token and not new.http.token and new.file.tables.get("http", {}).get("token") != "":
        return 'the HTTP token is gone; if that is meant, write token = ""'
    return None


async def _still_written(file: ConfigFile) -> str | None:
    age = time.time() - file.path.stat().st_mtime
    await asyncio.sleep(min(_QUIET_SECONDS - age, _QUIET_SECONDS))
    if _is_open_to_write(file.path) or read_file(file.path).text != file.text:
        return "the file is still being written; reload once it is whole"
    return None


def _is_open_to_write(path: Path) -> bool:
    """Linux refuses a read lease on such a file. It answers only the file's owner and root."""
    if sys.platform == "linux":
        try:
            with path.open("rb") as file:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # for a writer that comes now; SIGIO would kill us
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError) and _has_local_leases(path)
    return False


def _has_local_leases(path: Path) -> bool:
    """NFS and SMB give the same refusal for any file."""
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    nearest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and not nearest.fstype.startswith(("nfs", "cifs", "smb"))
