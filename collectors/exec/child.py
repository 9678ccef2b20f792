"""Running a program so that nothing of it outlives the run."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import NamedTuple
from uuid import uuid4

import psutil

from spystats.collectors.exec import leftovers

_STDERR_BYTES = 4096
_LINGER_SECONDS = 1
_GUARD = 'read leader; read never; exec "$@" "$leader"'


class Ended(NamedTuple):
    stdout: bytes
    stderr: bytes
    """Its last few kilobytes."""
    fault: str | None


class _Pipes(asyncio.SubprocessProtocol):
    def __init__(self, max_output: int) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.overflowed = False
        self.over = asyncio.Event()
        self.closed = asyncio.Event()
        self._max_output = max_output

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_STDERR_BYTES:]
            return
        room = self._max_output - len(self.stdout)
        self.stdout += data[:room]
        if len(data) > room:
            self.overflowed = True
            self.over.set()

    def process_exited(self) -> None:
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def run(
    command: Sequence[str], *, env: Mapping[str, str], directory: Path, timeout: float, max_output: int
) -> Ended:
    mark, older = uuid4().hex, frozenset(psutil.pids())
    env = {**env, leftovers.MARK: mark}
    with _guard(mark) as tell_guard:
        starting = asyncio.ensure_future(
            asyncio.get_running_loop().subprocess_exec(
                lambda: _Pipes(max_output), *command, stdin=DEVNULL, env=env, cwd=directory, start_new_session=True
            )
        )
        try:
            # If the start itself were cancelled, asyncio would kill the program but not its children.
            transport, pipes = await asyncio.shield(starting)
            tell_guard(transport.get_pid())
            await _wait(pipes.over, timeout)
            status = transport.get_returncode()
            if status is not None:
                await _wait(pipes.closed, _LINGER_SECONDS)  # a background job may hold the pipes open
        finally:
            transport, pipes = await starting
            leftovers.kill_all(mark, transport.get_pid(), older)
            try:
                await _wait(pipes.closed, _LINGER_SECONDS)
            finally:
                transport.close()
    fault: str | None
    if pipes.overflowed:
        fault = f"printed more than {max_output} bytes"
    elif status is None:
        fault = f"was killed after {timeout:g}s"
    elif status < 0:
        fault = f"was ended by signal {-status}"
    else:
        fault = f"exited with status {status}" if status else None
    return Ended(bytes(pipes.stdout), pipes.stderr, fault)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


@contextmanager
def _guard(mark: str) -> Iterator[Callable[[int], object]]:
    """A shell that waits on a pipe, which closes however the agent dies. Yields a way to name the command to it."""
    command = ["/bin/sh", "-c", _GUARD, "spystats-exec-guard", sys.executable, "-P", leftovers.__file__, mark]
    with Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, bufsize=0, start_new_session=True) as guard:
        try:
            yield lambda leader: guard.stdin and guard.stdin.write(b"%d\n" % leader)
        finally:
            guard.kill()
