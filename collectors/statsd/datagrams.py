"""Draining a datagram socket in bulk, with pauses in which the kernel gathers the next lot."""

import asyncio
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from spystats.collectors.statsd import sockets
from spystats.collectors.statsd.receive_many import AT_ONCE, SLOT_BYTES, Receiver
from spystats.sdk import Recorder
from spystats.sdk.statsd import StatsdReader

log = structlog.get_logger()

_SO_MEMINFO = 55
_DROPS_IN_MEMINFO = struct.Struct("=32xI")
_KERNEL_BYTES_PER_DATAGRAM = 768
# A pause must be short enough for the buffer to absorb a burst this fast, in bytes a second.
_WORST_BURST = 400e6
_LONGEST_PAUSE = 0.02
_LONGEST_TURN = 0.02
_LAST_TURN = 1.0


class DatagramPort:
    def __init__(self, bound: socket.socket) -> None:
        self.is_udp = bound.family != socket.AF_UNIX
        self._socket = bound
        self._receive = Receiver(bound)
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.Handle | None = None
        self._drained_at = 0.0

    @contextmanager
    def feeding(self, reader: StatsdReader, out: Recorder, buffer_bytes: int) -> Iterator[None]:
        self._reader, self._out = reader, out
        self._buffer_bytes = self._ask_for_buffer(buffer_bytes) if self.is_udp else 0
        self._loop.add_reader(self._socket, self._on_readable)
        try:
            yield
        finally:
            self._loop.remove_reader(self._socket)
            if self._timer is not None:
                self._timer.cancel()
            self._drain(_LAST_TURN)

    def kernel_drops(self) -> int:
        if sys.platform != "linux":
            return 0
        [drops] = _DROPS_IN_MEMINFO.unpack(
            self._socket.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _DROPS_IN_MEMINFO.size)
        )
        return int(drops)

    def close(self) -> None:
        sockets.close(self._socket)

    def _ask_for_buffer(self, wanted: int) -> int:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, min(wanted, 2**30))
        room = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        granted = room // 2 if sys.platform == "linux" else room  # Linux doubles it, for its own overhead
        if granted < wanted:
            advice = f"sysctl -w net.core.rmem_max={wanted:d}"
            log.warning("small UDP buffer; bursts may be dropped", granted=granted, advice=advice)
        return room

    def _on_readable(self) -> None:
        # A unix socket queues too few datagrams to be left waiting.
        if self.is_udp:
            self._loop.remove_reader(self._socket)
            self._take_turn()
        else:
            self._drain(_LONGEST_TURN)

    def _take_turn(self) -> None:
        started = time.monotonic()
        used, emptied = self._drain(_LONGEST_TURN)
        if not used:
            self._loop.add_reader(self._socket, self._on_readable)
            return
        # Come back when, at the present rate, a quarter of the buffer has filled.
        quarter_full = (started - self._drained_at) * self._buffer_bytes / 4 / used
        pause = min(quarter_full, self._buffer_bytes / _WORST_BURST, _LONGEST_PAUSE) if emptied else 0
        self._drained_at = started
        if pause < 0.001:  # the loop's timers are no finer than this
            self._timer = self._loop.call_soon(self._take_turn)
        else:
            self._timer = self._loop.call_later(pause, self._take_turn)

    def _drain(self, seconds: float) -> tuple[int, bool]:
        """Returns about how much of the buffer was in use, and whether it is empty now."""
        deadline = time.monotonic() + seconds
        used = 0
        while datagrams := self._receive():
            if not self.is_udp:
                datagrams = list(map(self._without_cut_line, datagrams))
            lines = b"\n".join(datagrams)
            self._reader.feed(lines)
            used += len(lines) + len(datagrams) * _KERNEL_BYTES_PER_DATAGRAM
            if len(datagrams) < AT_ONCE:
                break
            if time.monotonic() > deadline:
                return used, False
        return used, True

    def _without_cut_line(self, datagram: bytes) -> bytes:
        if len(datagram) < SLOT_BYTES:
            return datagram
        self._out.drop("datagram_too_long")
        return datagram.rpartition(b"\n")[0]
