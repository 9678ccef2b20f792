"""Connections that send lines. They stay open through a reload, and are read dry at shutdown."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spystats.collectors.statsd import sockets
from spystats.collectors.statsd.framing import Framing
from spystats.sdk import Recorder, Rejected
from spystats.sdk.statsd import StatsdReader

_READ_BYTES = 256 * 1024
_GATHER_SECONDS = 0.005
_WAIT_SECONDS = 0.05
_SILENT_SECONDS = 30
_LAST_READS_SECONDS = 2.0


class StreamPort:
    def __init__(self, bound: socket.socket) -> None:
        self._socket = bound
        self._loop = asyncio.get_running_loop()
        self._framings: dict[socket.socket, Framing] = {}
        self._heard_at: dict[socket.socket, float] = {}
        self._paused: dict[socket.socket, asyncio.TimerHandle] = {}

    @contextmanager
    def feeding(self, reader: StatsdReader, out: Recorder, max_connections: int) -> Iterator[None]:
        self._reader, self._out, self._max_connections = reader, out, max_connections
        for watched in (self._socket, *self._framings):
            self._watch(watched)
        try:
            yield
        finally:
            self._read_dry()
            for watched in (self._socket, *self._framings):
                self._unwatch(watched)

    def close(self) -> None:
        for connection in list(self._framings):
            self._hang_up(connection)
        sockets.close(self._socket)

    def _watch(self, watched: socket.socket) -> None:
        self._paused.pop(watched, None)
        ready: Callable[[socket.socket], object] = self._on_caller if watched is self._socket else self._on_data
        self._loop.add_reader(watched, ready, watched)

    def _unwatch(self, watched: socket.socket) -> None:
        self._loop.remove_reader(watched)
        if timer := self._paused.pop(watched, None):
            timer.cancel()

    def _pause(self, watched: socket.socket, seconds: float) -> None:
        self._unwatch(watched)
        self._paused[watched] = self._loop.call_later(seconds, self._watch, watched)

    def _on_caller(self, _: socket.socket) -> None:
        if len(self._framings) >= self._max_connections:
            quietest = min(self._heard_at, key=self._heard_at.__getitem__)
            if time.monotonic() - self._heard_at[quietest] < _SILENT_SECONDS or self._read(quietest):
                return self._pause(self._socket, _WAIT_SECONDS)
            if quietest in self._framings:
                self._hang_up(quietest)
        if not self._accept():
            self._pause(self._socket, _WAIT_SECONDS)  # out of descriptors, most likely

    def _accept(self) -> bool:
        try:
            connection, _ = self._socket.accept()
        except OSError:
            return False
        connection.setblocking(False)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        self._framings[connection] = Framing(may_be_prefixed=connection.family == socket.AF_UNIX)
        self._heard_at[connection] = time.monotonic()
        self._watch(connection)
        return True

    def _on_data(self, connection: socket.socket) -> None:
        if self._out.crowded:
            return self._pause(connection, _WAIT_SECONDS)  # the kernel then holds the sender back
        heard_before = self._heard_at[connection]
        size = self._read(connection)
        # A chatty sender is cheaper to read in lots. A unix socket's buffer is too small to wait on.
        is_chatty = 0 < size < _READ_BYTES // 8 and self._heard_at[connection] - heard_before < 2 * _GATHER_SECONDS
        if is_chatty and connection.family != socket.AF_UNIX:
            self._pause(connection, _GATHER_SECONDS)

    def _read(self, connection: socket.socket) -> int:
        """Returns how many bytes came: 0 if none are waiting or the connection has ended."""
        framing = self._framings[connection]
        try:
            data = connection.recv(_READ_BYTES)
            if lines := framing.feed(data) if data else framing.end():
                self._reader.feed(lines)
        except BlockingIOError:
            return 0
        except Rejected as error:
            self._out.reject(str(error))
            data = b""
        except OSError:
            data = b""
        if data:
            self._heard_at[connection] = time.monotonic()
        else:
            self._hang_up(connection)
        return len(data)

    def _hang_up(self, connection: socket.socket) -> None:
        if self._framings.pop(connection).is_mid_line:
            self._out.reject("a connection ended in the middle of a line")
        del self._heard_at[connection]
        self._unwatch(connection)
        connection.close()

    def _read_dry(self) -> None:
        deadline = time.monotonic() + _LAST_READS_SECONDS
        busy = list(self._framings)
        while time.monotonic() < deadline:
            busy = [connection for connection in busy if self._read(connection)]
            if self._accept():
                busy.append(next(reversed(self._framings)))
            if not busy:
                return
