"""What an agent with default settings costs when nothing happens, and how soon it is there."""

import argparse
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import peers
from benchmarks.report import print_heading, print_row, spread
from benchmarks.targets import Target, score
from support.agents import SPYSTATS
from support.ports import free_port

_SETTLE_SECONDS = 15
"""Past the first look for rollup work, which imports the query engine."""


def start(folder):
    """Returns the process, its StatsD port and the seconds until it said that it was ready."""
    port = free_port()
    environment = {**os.environ, "SPYSTATS_LISTEN": str(free_port()), "SPYSTATS_STATSD": str(port)}
    started = time.perf_counter()
    process = subprocess.Popen([SPYSTATS, "run"], cwd=folder, env=environment, stderr=subprocess.PIPE, text=True)
    assert any('"event": "ready"' in line for line in process.stderr)
    return process, port, time.perf_counter() - started


def help_seconds():
    started = time.perf_counter()
    subprocess.run([SPYSTATS, "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120, help="of idling")
    seconds = parser.parse_args(argv).seconds
    print_heading("Footprint with default settings", "Measure", "spystats", "Etsy statsd")
    helps = [help_seconds() for _ in range(7)]
    print_row("`spystats --help`, seconds", spread(helps, "{:.3f}"), "")
    score("`spystats --help`", Target("", 0.2, 0.1, "{:.2f} s"), helps)
    starts = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as folder:
            process, _, took = start(folder)
            starts.append(took)
            process.kill()
            process.communicate()
    print_row("Start to ready, seconds", spread(starts, "{:.2f}"), "")
    score("Start to ready", Target("", 1, 0.5, "{:.2f} s"), starts)
    with tempfile.TemporaryDirectory() as folder, peers.etsy_statsd(Path(folder)) as etsy:
        process, port, _ = start(folder)
        try:
            servers = [peers.Server(process.pid, port, None), etsy]
            time.sleep(_SETTLE_SECONDS)
            before = [server.cpu_seconds() for server in servers]
            time.sleep(seconds)
            shares = [(server.cpu_seconds() - used) / seconds for server, used in zip(servers, before, strict=True)]
            print_row("Idle CPU, of one core", *(f"{share:.2%}" for share in shares))
            score("Idle CPU, of a core", Target(f"Etsy statsd: {shares[1]:.2%}", 0.003, 0.0015, "{:.2%}"), shares[:1])
            ours, theirs = (server.memory_bytes() / 1e6 for server in servers)
            print_row("Idle memory, MB", f"{ours:.0f}", f"{theirs:.0f}")
            score("Idle memory", Target(f"Etsy statsd: {theirs:.0f} MB", 60, 40, "{:.0f} MB"), [ours])
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                for server in servers:
                    sender.sendto(b"hits:1|c", ("127.0.0.1", server.port))
            time.sleep(3)
            print_row("Memory once StatsD is in use, MB", *(f"{server.memory_bytes() / 1e6:.0f}" for server in servers))
        finally:
            process.kill()
            process.communicate()


if __name__ == "__main__":
    main()
