import json
import os
import re
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from urllib.request import urlopen

import pytest

from support.agents import SPYSTATS, spystats
from support.ports import free_port
from support.waiting import wait_for


@pytest.fixture
def start_demo(tmp_path):
    """Starts it in `here`, with `temporary` as the place for temporary folders."""
    for folder in ("here", "temporary"):
        (tmp_path / folder).mkdir()
    with ExitStack() as stack:

        def start(*arguments, **env):
            environment = {**os.environ, "TMPDIR": str(tmp_path / "temporary"), **env}
            options = {"cwd": tmp_path / "here", "env": environment, "text": True, "stdout": subprocess.PIPE}
            demo = stack.enter_context(subprocess.Popen([SPYSTATS, "demo", *arguments], **options))
            stack.callback(demo.kill)
            return demo

        yield start


def test_the_demo_has_a_month_and_live_traffic_and_touches_nothing_else(start_demo, tmp_path):
    with ExitStack() as stack:
        with suppress(OSError):  # if something else holds its usual port, that serves as well
            stack.enter_context(socket.create_server(("127.0.0.1", 8128)))
        demo = start_demo(
            SPYSTATS_DB_URL=f"sqlite:///{tmp_path}/here/real.db",
            SPYSTATS_STATE_DIR=str(tmp_path / "here/state"),
            SPYSTATS_CONFIG=str(tmp_path / "missing.toml"),
            SPYSTATS_TOKEN="the real agent's",
        )
        url = re.search(r"http://\S+/", demo.stdout.readline())[0]
    assert url != "http://127.0.0.1:8128/"

    def get(path):
        with urlopen(url + path) as reply:
            return json.load(reply)

    keys = get("v1/keys")
    assert {key["kind"] for key in keys} == {"count", "gauge", "observe", "distinct", "record"}
    assert all(key["description"].startswith("Synthetic") for key in keys)
    for key in keys:
        assert len(get(f"v1/query?key={key['key']}&every=day")) >= 31, key

    suggested = spystats(*demo.stdout.readline().partition("spystats ")[2].split())
    assert "/api/search" in suggested.stdout, suggested.stderr

    total = "v1/query?key=demo.web.requests&fresh=true"
    [before] = get(total)
    wait_for(lambda: get(total)[0]["value"] > before["value"])
    status = get("v1/status")
    assert (status["events"]["rejected"], {each["state"] for each in status["collectors"]}) == (0, {"ok"})

    demo.send_signal(signal.SIGHUP)
    assert demo.wait(60) == 0
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["here", "temporary"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_demo_stopped_while_it_makes_its_data_leaves_nothing(start_demo, tmp_path, number):
    demo = start_demo("--listen", str(free_port()))
    wait_for(lambda: list(tmp_path.rglob("stats.db")))
    demo.send_signal(number)
    demo.wait(60)
    assert list((tmp_path / "temporary").iterdir()) == []


def test_the_demo_is_not_opened_to_other_hosts_without_a_token():
    refused = spystats("demo", "--listen", f"0.0.0.0:{free_port()}")
    assert refused.returncode == 1
    assert "token" in refused.stderr
