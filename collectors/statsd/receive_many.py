"""Many datagrams for one system call, by Linux's recvmmsg, which Python does not wrap."""

import ctypes
import mmap
import socket
import sys
from contextlib import suppress
from operator import add

AT_ONCE = 256
# Larger than any UDP datagram. Only the pages that datagrams reach take memory.
SLOT_BYTES = 65_536 + 1_536


class _Iovec(ctypes.Structure):
    _fields_ = (("base", ctypes.c_void_p), ("length", ctypes.c_size_t))


class _Msghdr(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_void_p),
        ("name_length", ctypes.c_uint32),
        ("iov", ctypes.POINTER(_Iovec)),
        ("iov_length", ctypes.c_size_t),
        ("control", ctypes.c_void_p),
        ("control_length", ctypes.c_size_t),
        ("flags", ctypes.c_int),
    )


class _Mmsghdr(ctypes.Structure):
    _fields_ = (("header", _Msghdr), ("length", ctypes.c_uint32))


class _Recvmmsg:
    def __init__(self, bound: socket.socket) -> None:
        self._descriptor = bound.fileno()
        self._slots = mmap.mmap(-1, AT_ONCE * SLOT_BYTES, mmap.MAP_PRIVATE)
        self._starts = range(0, AT_ONCE * SLOT_BYTES, SLOT_BYTES)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._slots))
        self._vectors = [_Iovec(base + start, SLOT_BYTES) for start in self._starts]
        headers = (_Mmsghdr(_Msghdr(iov=ctypes.pointer(vector), iov_length=1)) for vector in self._vectors)
        self._headers = (_Mmsghdr * AT_ONCE)(*headers)
        words = memoryview(self._headers).cast("B").cast("I")
        self._lengths = words[_Mmsghdr.length.offset // 4 :: ctypes.sizeof(_Mmsghdr) // 4]
        # PyDLL keeps the GIL: the call never blocks, and winning it back from a busy thread takes long.
        self._recvmmsg = ctypes.PyDLL(None).recvmmsg

    def __call__(self) -> list[bytes]:
        count = self._recvmmsg(self._descriptor, self._headers, AT_ONCE, 0, None)
        ends = map(add, self._starts, self._lengths[: max(count, 0)])
        return list(map(self._slots.__getitem__, map(slice, self._starts, ends)))


class _Recv:
    def __init__(self, bound: socket.socket) -> None:
        self._bound = bound

    def __call__(self) -> list[bytes]:
        datagrams: list[bytes] = []
        with suppress(OSError):
            while len(datagrams) < AT_ONCE:
                datagrams.append(self._bound.recv(SLOT_BYTES))
        return datagrams


Receiver = _Recvmmsg if sys.platform == "linux" else _Recv
"""Made from a non-blocking socket; each call gives up to `AT_ONCE` waiting datagrams."""
