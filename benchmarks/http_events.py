"""Durable `POST /v1/events` beside a bare aiohttp handler that only parses the JSON."""

import argparse
import json
import random
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.report import print_heading, print_row, ratios, spread
from benchmarks.targets import Target, score
from support.agents import Agent
from support.ports import free_port
from support.stores import SqliteStore
from support.waiting import wait_for

_BARE_SERVER = """
import sys
from aiohttp import web

async def events(request):
    parsed = await request.json()
    return web.json_response({"accepted": len(parsed) if isinstance(parsed, list) else 1, "rejected": []})

app = web.Application()
app.router.add_post("/v1/events", events)
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
"""

CASES = {"batches of 1,000 from 4 connections": (1000, 4), "single events from 64 connections": (1, 64)}


def make_requests(seed, events_each):
    rng = random.Random(seed)

    def event():
        return {
            "key": f"shop.sale.{rng.randrange(20)}",
            "value": 1,
            "world": rng.choice(["eu", "us"]),
            "label": f"item {rng.randrange(50)}",
        }

    bodies = (json.dumps([event() for _ in range(events_each)] if events_each > 1 else event()) for _ in range(200))
    head = "POST /v1/events HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length:"
    return [f"{head} {len(body)}\r\n\r\n{body}".encode() for body in bodies]


def drive(port, requests, connections, seconds):
    """Each connection sends its next request when it has the last answer. Returns the answers and the time taken."""
    answered, started = 0, time.perf_counter()
    with selectors.DefaultSelector() as selector:
        for number in range(connections):
            connection = socket.create_connection(("127.0.0.1", port))
            selector.register(connection, selectors.EVENT_READ, bytearray())
            connection.sendall(requests[number])
        while selector.get_map():
            for key, _ in selector.select():
                key.data.extend(key.fileobj.recv(65536))
                if not key.data.endswith(b"}"):
                    continue
                assert key.data.startswith(b"HTTP/1.1 200"), key.data
                key.data.clear()
                answered += 1
                if time.perf_counter() - started < seconds:
                    key.fileobj.sendall(requests[answered % len(requests)])
                else:
                    selector.unregister(key.fileobj).fileobj.close()
    return answered, time.perf_counter() - started


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args(argv)
    print_heading(f"HTTP: events per second (seed {arguments.seed})", "Load", "spystats", "Bare handler", "Ratio")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store, bare_port = SqliteStore(folder / "stats.db"), free_port()
        agent = Agent(folder, store.sink, window="10s").start()
        stack.callback(agent.kill)
        stack.callback(subprocess.Popen([sys.executable, "-c", _BARE_SERVER, str(bare_port)]).kill)
        wait_for(lambda: accepts(bare_port))
        acknowledged = 0
        for title, (events_each, connections) in CASES.items():
            rates = {agent.port: [], bare_port: []}
            for run in range(arguments.runs):
                requests = make_requests(arguments.seed + run, events_each)
                for port, found in rates.items():
                    answered, seconds = drive(port, requests, connections, arguments.seconds)
                    found.append(answered * events_each / seconds)
                    acknowledged += answered * events_each * (port == agent.port)
            print_row(title, *map(spread, rates.values()), ratios(*rates.values()))
            score(
                f"HTTP, events a second: {title}", Target("a bare handler", 0.25, 0.5, at_least=True), *rates.values()
            )
        assert agent.stop() == 0
        assert sum(store.sums().values()) == acknowledged


if __name__ == "__main__":
    main()
