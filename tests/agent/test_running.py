"""Starting the agent as its users do."""

import json
import os
import pty
import select
import socket
import subprocess
import sys
import urllib.request
from contextlib import closing

import pytest

from support.agents import SPYSTATS, spystats
from support.ports import free_port
from support.programs import ROOT
from support.stores import SqliteStore
from support.waiting import wait_for


def run_with_defaults(command, folder):
    """Run without a file, on a terminal, send an event each way, and stop. Returns the sums and the screen."""
    http, statsd = free_port(), free_port()
    environment = {**os.environ, "SPYSTATS_LISTEN": str(http), "SPYSTATS_STATSD": str(statsd)}
    terminal, its_side = pty.openpty()
    screen = bytearray()

    def shows_ready():
        while select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 65536))
        return b"send_events_to" in screen

    with subprocess.Popen([command, "run"], cwd=folder, env=environment, stderr=its_side) as process:
        try:
            wait_for(shows_ready, 60, screen.decode)
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.sendto(b"udp:1|c", ("127.0.0.1", statsd))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(f"http://127.0.0.1:{http}/v1/events", b'{"key": "http"}').close()
        finally:
            process.terminate()
    os.close(terminal)
    os.close(its_side)
    assert process.returncode == 0
    assert f"http://127.0.0.1:{http}/v1/events" in screen.decode()
    return SqliteStore(folder / "spystats-data/stats.db").sums(), screen.decode()


def test_without_a_file_it_collects_into_sqlite_and_logs_readably(tmp_path):
    sums, screen = run_with_defaults(SPYSTATS, tmp_path)
    assert (sums["udp"], sums["http"], sums["system.memory.total_bytes"] > 0) == (1, 1, True)
    assert "{" not in screen


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs(tmp_path, source):
    """The new environment borrows this one's dependencies, but not its editable install."""
    clone, environment = tmp_path / "clone", tmp_path / "environment"
    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    [site] = environment.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(os.path.dirname(os.path.dirname(pytest.__file__)))
    python, target = environment / "bin/python", f"git+file://{clone}"
    if source == "wheel":
        subprocess.run([python, "-m", "build", "--wheel", "--no-isolation", clone], check=True, capture_output=True)
        [target] = clone.glob("dist/*.whl")
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--ignore-installed", target]
    subprocess.run([python, "-m", "pip", *install], check=True)

    assert sorted(path.name for path in site.glob("*") if "." not in path.name) == ["spystats"]
    sums, _ = run_with_defaults(environment / "bin/spystats", tmp_path)
    assert (sums["udp"], sums["http"]) == (1, 1)


def test_the_example_config_passes_check_as_it_stands():
    checked = spystats("check", "-c", ROOT / "config.example.toml")
    assert (checked.returncode, checked.stderr) == (0, "")


def test_off_a_terminal_every_log_line_is_json(start_agent):
    agent = start_agent(statsd=True)
    assert agent.stop() == 0
    assert {"ready", "stopping", "stopped"} <= {json.loads(line)["event"] for line in agent.log.splitlines()}


def test_an_http_port_in_use_is_named(make_agent):
    agent = make_agent()
    with closing(socket.create_server(("127.0.0.1", agent.port))):
        failed = spystats("run", "-c", agent.config)
    reason = f"error: can't listen for HTTP on 127.0.0.1:{agent.port}: Address already in use; see [http] listen\n"
    assert (failed.returncode, failed.stderr) == (1, reason)


def test_http_beyond_loopback_needs_a_token(make_agent):
    assert 'needs a "token"' in spystats("check", "-c", make_agent(http={"listen": "0.0.0.0:8127"}).config).stderr


def test_systemd_is_told_of_readiness_reload_and_stop(make_agent, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "notify"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(path))
        manager.settimeout(30)
        agent = make_agent().start(env={"NOTIFY_SOCKET": str(path)})
        agent.reload()
        agent.stop()
        states = [manager.recv(100).split()[0] for _ in range(4)]
    assert states == [b"READY=1", b"RELOADING=1", b"READY=1", b"STOPPING=1"]


def test_a_long_answer_comes_whole_and_in_order_as_json_and_csv(start_agent, sqlite):
    agent = start_agent(sqlite.sink)
    agent.post([{"key": "wide", "label": f"n{number}", "value": number} for number in range(12_001)])
    ranked = [(f"n{number}", number) for number in reversed(range(12_001))]
    answer = agent.get("/v1/query?key=wide&by=label&fresh=true").json
    assert [(row["label"], row["value"]) for row in answer] == ranked
    lines = agent.get("/v1/query?key=wide&by=label&format=csv").body.decode().split()
    assert lines == ["label,value", *(f"{label},{value}" for label, value in ranked)]
    assert agent.get("/v1/query?key=wide&by=label&where=label=none").json == []
