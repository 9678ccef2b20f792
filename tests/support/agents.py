"""The real `spystats` command, as a process."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from support.ports import free_port
from support.waiting import wait_for

SPYSTATS = str(Path(sys.executable).with_name("spystats"))


def spystats(*arguments, env=None, **options):
    """Run a command to its end."""
    environment = {**os.environ, **(env or {})}
    command = [SPYSTATS, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment, **options)


def memory_peak(pid):
    """In bytes."""
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: http.client.HTTPMessage

    @property
    def json(self):
        return json.loads(self.body)


class Agent:
    """An agent with a folder and ports of its own, which it keeps when started again."""

    def __init__(self, folder, *tables, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config = self.folder / "config.toml"
        self.state_dir = self.folder / "spystats-data"
        self.port, self.statsd_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None
        self.configure(*tables, **settings)

    def configure(self, *tables, statsd=None, http=None, **agent):
        """`tables` are TOML text; `statsd` (True or settings) adds that collector; other keywords go in [agent]."""
        self.token = (http or {}).get("token")
        text = _table("[agent]", {"server": "test", "window": "1s", **agent})
        text += _table("[http]", {"listen": f"127.0.0.1:{self.port}", **(http or {})})
        if statsd:
            address = f"127.0.0.1:{self.statsd_port}"
            extra = {} if statsd is True else statsd
            text += _table("[[collectors]]", {"type": "statsd", "udp": address, "tcp": address, **extra})
        self.config.write_text("\n".join([text, *tables]))

    def start(self, *, env=None, wait=True, **popen):
        with (self.folder / "log").open("a") as log:
            command = [SPYSTATS, "run", "-c", self.config]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env={**os.environ, **(env or {})}, **popen)
        if wait:
            wait_for(self._is_ready, 60, lambda: f"the agent: {self.log}")
        return self

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(number)
        return self.process.wait(90)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def reload(self):
        """Returns the log event that says how it went."""

        def outcomes():
            return [event for event in self.log_events() if event["event"].startswith("reload")]

        before = len(outcomes())
        self.process.send_signal(signal.SIGHUP)
        return wait_for(lambda: outcomes()[before:])[0]

    def request(self, method, path, body=None, headers=None, timeout=60):
        sent = {**({"Authorization": f"Bearer {self.token}"} if self.token else {}), **(headers or {})}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)) as connection:
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            return Reply(response.status, response.read(), response.headers)

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, events, headers=None):
        return self.request("POST", "/v1/events", events if isinstance(events, bytes) else json.dumps(events), headers)

    def send_udp(self, *datagrams):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for datagram in datagrams:
                sender.sendto(
                    datagram.encode() if isinstance(datagram, str) else datagram, ("127.0.0.1", self.statsd_port)
                )

    def connect_tcp(self):
        return socket.create_connection(("127.0.0.1", self.statsd_port))

    def status(self):
        return self.get("/v1/status").json

    def collector(self, name):
        return next(collector for collector in self.status()["collectors"] if collector["name"] == name)

    def sink(self, name):
        return next(sink for sink in self.status()["sinks"] if sink["name"] == name)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def log_events(self, event=None):
        events = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [found for found in events if event is None or found.get("event") == event]

    def memory_peak(self):
        return memory_peak(self.process.pid)

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        with suppress(OSError):
            return self.get("/readyz").status == 200


def _table(heading, values):
    return "".join([f"{heading}\n", *(f"{key} = {json.dumps(value)}\n" for key, value in values.items())])
