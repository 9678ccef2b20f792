"""The image that `scripts/check-image` has just built. The file's name keeps it out of the default suite."""

import json
import os
import signal
import subprocess

import psutil
import pytest

from support.agents import Agent
from support.ports import free_port
from support.stores import SqliteStore
from support.waiting import wait_for

USER = 10001


def buildah(*arguments):
    return subprocess.run(["buildah", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@pytest.fixture(scope="module")
def image():
    name = buildah("from", "--pull-never", "spystats")
    yield {"container": name, **json.loads(buildah("inspect", "--type", "image", "spystats"))["Docker"]["config"]}
    buildah("rm", name)


class Container(Agent):
    """Does an engine's part: the image's own entry point and health check, with a volume, on the host's network."""

    def __init__(self, image, folder):
        super().__init__(folder)
        self.image = image
        self.state_dir.mkdir()
        os.chown(self.state_dir, USER, 0)
        self.variables = {
            "SPYSTATS_LISTEN": f"127.0.0.1:{self.port}",
            "SPYSTATS_STATSD": f"127.0.0.1:{self.statsd_port}",
        }

    def command(self, *inside):
        [volume] = self.image["Volumes"]
        variables = [f"--env={name}={value}" for name, value in self.variables.items()]
        return ["buildah", "run", f"--volume={self.state_dir}:{volume}", *variables, self.image["container"], *inside]

    def run(self, *inside):
        return subprocess.run(self.command(*inside), capture_output=True, text=True, timeout=60)

    def start(self):
        with (self.folder / "log").open("a") as log:
            command = self.command(*self.image["Entrypoint"], *self.image["Cmd"])
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_for(self._is_ready, 60, lambda: self.log)

    @property
    def inner(self):
        [agent] = [child for child in psutil.Process(self.process.pid).children(True) if child.name() == "spystats"]
        return agent

    def stop(self, number=None):
        self.inner.send_signal(number or signal.Signals[self.image["StopSignal"]])
        return self.process.wait(60)

    def is_healthy(self):
        return self.run(*self.image["Healthcheck"]["Test"][1:]).returncode == 0


@pytest.fixture
def container(image, tmp_path):
    container = Container(image, tmp_path)
    yield container
    if container.process and container.process.poll() is None:
        container.stop(signal.SIGKILL)


def test_it_runs_from_the_environment_and_delivers_its_open_window_when_stopped(container, mysql):
    container.token = "a-token"
    container.variables |= {"SPYSTATS_DB_URL": mysql.url, "SPYSTATS_SERVER": "web-1", "SPYSTATS_TOKEN": "a-token"}
    container.variables["SPYSTATS_WINDOW"] = "1d"
    assert not container.is_healthy()
    container.start()
    assert container.is_healthy()
    assert container.inner.uids().effective == USER
    assert container.get("/v1/status", {"Authorization": ""}).status == 401
    assert container.get("/").status == container.get("/static/main.js").status == 200
    assert container.post({"key": "sale", "value": 3}).status == 200
    container.send_udp("hit:4|c")
    assert "on web-1" in container.run("spystats", "status").stdout
    assert container.stop() == 0
    assert [(row["server"], row["numeric_value"]) for row in mysql.rows("sale")] == [("web-1", 3)]
    assert mysql.sums()["hit"] == 4


def test_the_volume_keeps_events_through_an_outage_and_a_kill(container, mysql):
    container.variables["SPYSTATS_DB_URL"] = f"mysql://spy@127.0.0.1:{free_port()}/stats"
    container.start()
    assert container.post({"key": "sale", "value": 5}).status == 200
    assert container.is_healthy()
    container.stop(signal.SIGKILL)
    container.variables["SPYSTATS_DB_URL"] = mysql.url
    container.start()
    assert container.stop() == 0
    assert mysql.sums()["sale"] == 5


def test_without_a_database_it_stores_in_the_volume(container):
    container.start()
    container.post({"key": "sale", "value": 6})
    assert container.stop() == 0
    assert SqliteStore(container.state_dir / "stats.db").sums()["sale"] == 6


def test_its_user_cannot_change_the_program(container):
    assert "Permission denied" in container.run("touch", "/opt/spystats/bin/spystats").stderr
