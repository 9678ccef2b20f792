import argparse
import asyncio
import signal
import socket
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from spystats.agent.config import Config, parse_config
from spystats.agent.demo import plugins
from spystats.agent.demo.history import history
from spystats.agent.demo.traffic import SOURCES
from spystats.agent.process import run_agent
from spystats.agent.runtime import Agent
from spystats.sdk.lifecycle import opened

# Not the agent's own port: applications would send real events there, and the demo would throw them away.
_PORT = 8128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--listen", metavar="ADDRESS", help=f"where to serve the dashboard (default: 127.0.0.1:{_PORT}, or a free port)"
    )
    parser.add_argument("--token", default="", help="the token, which any address but loopback needs")


def run(arguments: argparse.Namespace) -> int:
    # Until the agent takes over the signals, these too must leave by way of the folder's removal.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with TemporaryDirectory(prefix="spystats-demo-") as folder:
        config = _config(Path(folder), arguments.listen or _free_address(), arguments.token)
        print("Making a month of synthetic data…", file=sys.stderr)
        asyncio.run(_fill(config))
        return run_agent(lambda: config, _announce)


def _config(folder: Path, listen: str, token: str) -> Config:
    tables = {
        "agent": {
            "server": "synthetic-demo",
            "window": "5s",
            "plugin_dirs": [str(Path(plugins.__file__).parent)],
            "log_level": "warning",
        },
        "http": {"listen": listen, "token": token},
        "collectors": [{"type": "synthetic", "name": name, "interval": "5s"} for name in SOURCES],
    }
    return parse_config(tables, folder, "the demo")


def _free_address() -> str:
    try:
        socket.create_server(("127.0.0.1", _PORT)).close()
    except OSError:
        return "127.0.0.1:0"
    return f"127.0.0.1:{_PORT}"


async def _fill(config: Config) -> None:
    async with opened(config.sinks[0].require()) as write:
        for batch in history(config.agent.server, time.time()):
            await write(batch)


async def _announce(agent: Agent, url: str) -> None:
    # A closed terminal ends the demo; for a real agent the signal means a reload.
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, signal.raise_signal, signal.SIGTERM)
    print(f"The demo is at {url}/")
    print(f"Or try: spystats query demo.web.requests --by route --db sqlite:///{agent.config.agent.state_dir}/stats.db")
    print("Ctrl-C stops it and removes its data.", flush=True)
