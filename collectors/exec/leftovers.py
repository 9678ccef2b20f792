"""Killing all that a command started. It is also a script, for when the agent can no longer do it."""

import os
import signal
import sys
from contextlib import suppress

import psutil

MARK = "SPYSTATS_EXEC_RUN"
"""A variable with a value for each run, which gives away a job that has left the command's session."""

_MOST_ROUNDS = 10


def kill_all(mark: str, leader: int | None, older: frozenset[int] = frozenset()) -> None:
    """`older` are processes that were there before the command."""
    killed: set[psutil.Process] = set()
    # Again, since one may fork while the others are looked for.
    for _ in range(_MOST_ROUNDS):
        if not (doomed := _leftovers(mark, leader, older) - killed):
            return
        killed |= doomed
        for process in doomed:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)


def _leftovers(mark: str, leader: int | None, older: frozenset[int]) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader or (pid not in older and psutil.Process(pid).environ().get(MARK) == mark):
                found.add(process := psutil.Process(pid))
                if pid == leader:
                    found.update(process.children(recursive=True))
    return found


if __name__ == "__main__":
    kill_all(sys.argv[1], int(sys.argv[2]) if sys.argv[2] else None)
