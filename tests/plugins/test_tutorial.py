"""docs/plugins.md, followed from top to bottom, and the examples."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from logging.handlers import SysLogHandler
from pathlib import Path
from socket import create_connection

import pytest

from support.agents import Agent
from support.plugins import collector, sink
from support.ports import free_port
from support.waiting import wait_for

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(
    r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
)


def write_file(folder, text):
    """Its first line is a comment with its path."""
    path = folder / text.partition("\n")[0].removeprefix("# ")
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def test_the_tutorial_leads_to_rows_in_the_database_and_to_an_installed_package(tmp_path):
    agent, site, outputs = Agent(tmp_path / "empty"), tmp_path / "site", {}
    agent.config.unlink()
    # The package goes to a folder of its own, and is built with what is here already.
    pip = f"pip install --quiet --disable-pip-version-check --no-deps --no-index --no-build-isolation --target {site}"
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(site)}

    def shell(line):
        options = {"cwd": agent.folder, "env": environment, "capture_output": True, "text": True}
        result = subprocess.run(line.replace("pip install", pip), shell=True, **options)
        assert result.returncode == 0, (line, result.stdout, result.stderr)
        return result.stdout

    def run_agent():
        agent.config.write_text(agent.config.read_text() + f"[http]\nlisten = {agent.port}\n")
        try:
            assert agent.start(env=environment).stop() == 0
        finally:
            agent.kill()

    for language, text in BLOCKS:
        if language in ("python", "toml"):
            write_file(agent.folder, text)
        elif language == "sh":
            for line in text.splitlines():
                outputs[line] = run_agent() if line == "spystats run -c config.toml" else shell(line)

    [shown] = [text for language, text in BLOCKS if language == "text"]
    printed = outputs["spystats test plugins/queue_depth.py folder=inbox"]
    assert printed.splitlines()[0].split() == shown.splitlines()[0].split()
    assert re.search(r"queue\.depth .* 3  gauge", printed)
    assert outputs["spystats query queue.depth -c config.toml"].split()[-1] == "3"
    assert re.search(r"uploads\.files .* 3  gauge", outputs["spystats test uploads folder=inbox"])
    assert "2 passed" in shell("pytest plugins")

    agent.config.write_text(collector("uploads", folder="inbox"))
    run_agent()
    assert json.loads(shell("spystats query uploads.files -c config.toml --format json")) == [{"value": 3}]


class Receiver(BaseHTTPRequestHandler):
    """Fails once, and never takes the key "bad"."""

    def do_POST(self):
        rows = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 422 if any(row["stat_key"] == "bad" for row in rows) else 204
        if self.headers["Authorization"] != "Bearer sesame" or not self.server.has_failed:
            status, self.server.has_failed = 503, True
        if status == 204:
            self.server.batches[self.headers["Idempotency-Key"]] = rows
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_): ...


@pytest.fixture
def receiver():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.batches, server.has_failed = {}, False
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_the_examples_and_the_pages_other_plugins_work_in_an_agent(make_agent, mysql, receiver):
    mysql.fetch("CREATE TABLE users (plan TEXT)")
    mysql.fetch("INSERT INTO users VALUES ('free'), ('free'), ('paid')")
    mysql.fetch("CREATE TABLE orders (id INT PRIMARY KEY, country TEXT, amount DECIMAL(9, 2))")
    mysql.fetch("INSERT INTO orders VALUES (1, 'FR', 10.50), (2, 'DE', 4), (3, 'FR', 1)")
    syslog, doorbell, closed = free_port(), free_port(), free_port()
    agent = make_agent(
        mysql.sink,
        sink("console"),
        sink("webhook", url=f"http://127.0.0.1:{receiver.server_port}/", token="sesame"),
        collector("new_orders", url=mysql.url, interval=0.1, page=2),
        collector("syslog_levels", address=syslog),
        collector("signups", url=mysql.url),
        collector("doorbell", address=doorbell),
        collector("arrivals", folder="inbox", interval=0.1),
        collector("ports") + f"targets = [{{address = {receiver.server_port}}}, {{address = {closed}}}]",
        plugin_dirs=["plugins", "examples"],
    )
    shutil.copytree(ROOT / "examples" / "plugins", agent.folder / "examples")
    for text in [text for language, text in BLOCKS if language == "python"] + ["# inbox/job\n"]:
        write_file(agent.folder, text)

    agent.start()
    wait_for(lambda: all(found["state"] == "ok" for found in agent.status()["collectors"]), what=agent.status)
    with closing(SysLogHandler(("127.0.0.1", syslog))) as handler:
        for level in ("ERROR", "ERROR", "INFO"):
            handler.emit(logging.makeLogRecord({"msg": "disk", "levelname": level}))
    with create_connection(("127.0.0.1", doorbell)) as caller:
        assert caller.recv(1) == b""
    agent.post({"key": "bad"})
    wait_for(lambda: agent.collector("new_orders")["accepted"] == 6)
    assert agent.stop() == 0
    mysql.fetch("INSERT INTO orders VALUES (4, 'DE', 100)")
    agent.start()
    wait_for(lambda: agent.collector("new_orders")["accepted"] == 2 and agent.collector("new_orders")["runs"] > 2)
    assert agent.stop() == 0

    sums = mysql.sums()
    expected = {"shop.orders": 4, "shop.revenue": 115.5, "syslog.messages": 3, "doorbell.rings": 1, "files.arrived": 1}
    assert {key: sums[key] for key in expected} == expected
    assert sums["port.down"] == sums["port.connect:count"] >= 2
    assert sum(row["numeric_value"] for row in mysql.rows("syslog.messages") if row["string_value"] == "error") == 2
    assert {(row["string_value"], row["numeric_value"]) for row in mysql.rows("users")} == {("free", 2), ("paid", 1)}
    assert "doorbell.rings 1.0\n" in agent.log
    posted = sorted((row["stat_key"], row["numeric_value"]) for rows in receiver.batches.values() for row in rows)
    assert posted == sorted((row["stat_key"], row["numeric_value"]) for row in mysql.rows() if row["stat_key"] != "bad")
