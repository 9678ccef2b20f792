"""Seeded StatsD traffic, and sending it no faster than a server reads."""

import itertools
import random
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from support.programs import program

DATAGRAM_BYTES = 1432
MIXED = "cmccmcgcmc"
_SERVICES = ["api", "auth", "billing", "game", "lobby", "search", "shop", "worker"]


class Load(NamedTuple):
    """One round of packets, which is sent over and over."""

    packets: list[bytes]
    lines: int
    counted: int
    timed: int


def make_load(seed, *, series, lines, packed=True, types="c", tagged=False, zipf=True):
    """Series take the `types` in turn: counters, gauges, timers (m) with random values, and sets."""
    rng = random.Random(seed)
    shapes = []
    for number in range(series):
        type_ = types[number % len(types)]
        noun = {"c": "hits", "g": "depth", "m": "time", "s": "users"}[type_]
        service = rng.choice(_SERVICES)
        tags = f"|#route:/v1/item/{number},status:{rng.choice([200, 404, 500])},world:{rng.choice(['eu', 'us'])}"
        name = f"{service}.{noun}" if tagged else f"{service}.{noun}.n{number}"
        shapes.append((name, "ms" if type_ == "m" else type_, tags if tagged else ""))
    weights = list(itertools.accumulate(1 / rank if zipf else 1 for rank in range(1, series + 1)))
    text, counted, timed = [], 0, 0
    for name, type_, tags in rng.choices(shapes, cum_weights=weights, k=lines):
        # From 1 ms up, since collectd ignores shorter timers.
        value = 1 if type_ == "c" else f"{1 + rng.lognormvariate(3, 1):.3f}" if type_ == "ms" else rng.randrange(5000)
        counted, timed = counted + (type_ == "c"), timed + (type_ == "ms")
        text.append(f"{name}:{value}|{type_}{tags}".encode())
    return Load(list(_pack(text)) if packed else text, lines, counted, timed)


def _pack(lines):
    packet = b""
    for line in lines:
        if len(packet) + len(line) >= DATAGRAM_BYTES:
            yield packet
            packet = b""
        packet += line + b"\n"
    yield packet


def send(load, port, *, rounds, lines_per_second, protocol="udp", wait_for_reader=True):
    """Send in 1 ms steps, waiting whenever a UDP socket is about to overflow. Returns the seconds taken."""
    kind = socket.SOCK_DGRAM if protocol == "udp" else socket.SOCK_STREAM
    per_second = lines_per_second * len(load.packets) / load.lines
    step = max(1, min(int(per_second / 1000), 40))
    with socket.socket(type=kind) as sender:
        sender.connect(("127.0.0.1", port))
        room = _room(port) if protocol == "udp" and wait_for_reader else None
        started = due = time.monotonic()
        for first in itertools.chain.from_iterable(itertools.repeat(range(0, len(load.packets), step), rounds)):
            packets = load.packets[first : first + step]
            if room:
                room(len(packets) * 2304)
            for packet in packets:
                sender.sendall(packet)
            due += len(packets) / per_second
            if (ahead := due - time.monotonic()) > 0.0005:
                time.sleep(ahead)
    return time.monotonic() - started


def udp_socket(port):
    """The bytes queued on a loopback UDP socket, and the datagrams that the kernel dropped there."""
    for line in Path("/proc/net/udp").read_text().splitlines():
        fields = line.split()
        if fields[1] == f"0100007F:{port:04X}":
            return int(fields[4].partition(":")[2], 16), int(fields[-1])
    raise AssertionError(f"nothing listens on UDP port {port}")


def _room(port):
    """Gives a function that waits until the server's socket has room for some bytes."""
    shown = subprocess.check_output([program("ss", "iproute2"), "-Hulnm", f"sport = :{port}"], text=True)
    limit = int(shown.partition(",rb")[2].partition(",")[0]) * 0.6
    queued = 0

    def wait(size):
        nonlocal queued
        while queued + size > limit:
            queued = udp_socket(port)[0]
            if queued + size > limit:
                time.sleep(0.0005)
        queued += size

    return wait
