"""`tail` in a real agent, on the logs of a real nginx that logrotate rotates."""

import http.client
import itertools
import signal
import subprocess
import threading
from contextlib import closing

import pytest

from support.collecting import tags
from support.plugins import collector
from support.programs import program
from support.waiting import wait_for
from support.web_servers import nginx


def test_each_line_counts_once_across_kills_and_rotations(make_agent, sqlite, tmp_path):
    log = tmp_path / "app.log"
    log.touch()
    agent = make_agent(
        sqlite.sink,
        f"""
        [[collectors]]
        type = "tail"
        files = ["{log}*"]
        poll = "20ms"
        pattern = '^number (?P<n>\\d+)$'
        metrics = [{{ key = "lines" }}, {{ key = "sum", value = "n" }}]
        """,
    ).start()
    done, numbers = threading.Event(), itertools.count(1)

    def write():
        for generation in itertools.count():
            with log.open("ab", buffering=0) as file:
                for _ in range(200):
                    text = "".join(f"number {next(numbers)}\n" for _ in range(50)).encode()
                    file.write(text[:-3])
                    done.wait(0.002)
                    file.write(text[-3:])
            if done.is_set():
                return
            log.rename(f"{log}.{generation}")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        agent.kill()  # before its first second's commit
        for _ in range(2):
            before = sqlite.sums().get("lines", 0)
            agent.start()
            wait_for(lambda: sqlite.sums().get("lines", 0) > before)  # noqa: B023
            agent.kill()
    finally:
        done.set()
        writer.join()
    written = next(numbers) - 1
    agent.start()
    wait_for(lambda: sqlite.sums()["lines"] >= written, what=sqlite.sums)
    assert agent.stop() == 0
    assert sqlite.sums() == {"lines": written, "sum": written * (written + 1) // 2}


@pytest.mark.parametrize("method", ["create", "copytruncate"])
def test_nginx_requests_are_counted_through_logrotate_and_a_reload(make_agent, sqlite, tmp_path, method):
    table = f"""
        [[collectors]]
        type = "tail"
        files = ["{tmp_path}/access.log"]
        format = "combined"
        poll = "50ms"
        metrics = [{{ key = "requests", by = ["status", "path"] }}, {{ key = "bytes", value = "bytes" }}]

        [[collectors]]
        type = "tail"
        name = "json"
        files = ["{tmp_path}/access.json"]
        format = "json"
        time = "at"
        metrics = [{{ key = "misses", where = {{ status = "4.." }} }}]
        """
    rules = tmp_path / "logrotate.conf"
    rules.write_text(f"{tmp_path}/access.log {{\nrotate 5\ncompress\ndelaycompress\n{method}\n}}\n")
    rules.chmod(0o644)

    def visit():
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for path in ["/a?user=1"] * 9 + ["/missing"]:
                connection.request("GET", path)
                connection.getresponse().read()
        # nginx logs after it answers.
        visits.append(None)
        wait_for(lambda: (tmp_path / "access.json").read_text().count("\n") == 10 * len(visits))

    def rotate():
        subprocess.run([program("logrotate", "logrotate"), "-f", "-s", tmp_path / "state", rules], check=True)
        visit()
        server.send_signal(signal.SIGUSR1)
        visit()

    visits = []
    with nginx(tmp_path) as (server, port):
        agent = make_agent(sqlite.sink, table).start()
        visit()
        wait_for(lambda: sqlite.sums().get("requests") == 10)
        visit()
        rotate()
        agent.configure(sqlite.sink, table.replace("50ms", "40ms"))
        agent.reload()
        wait_for(lambda: sqlite.sums().get("requests") == 40, what=sqlite.sums)
        agent.kill()
        visit()
        rotate()
        agent.start()
        assert agent.stop() == 0
    assert sqlite.sums() == {"requests": 70, "bytes": 63 * 5 + 7 * 2, "misses": 7}
    assert {row["string_value"] for row in sqlite.rows("requests")} == {
        tags(path="/a", status="200"),
        tags(path="/missing", status="404"),
    }


def test_a_backlog_larger_than_the_recorder_holds_is_read_without_loss(start_agent, sqlite, tmp_path):
    lines, padding = 3000, "x" * 25_000
    (tmp_path / "app.log").write_text("".join(f"{number}{padding}\n" for number in range(lines)))
    table = f"""
        [[collectors]]
        type = "tail"
        files = ["{tmp_path}/app.log"]
        start = "beginning"
        pattern = '(?P<label>.+)'
        metrics = [{{ key = "lines", by = ["label"] }}]
        """
    agent = start_agent(sqlite.sink, table)
    wait_for(lambda: sqlite.row_count() >= lines, 90, agent.status)
    assert agent.stop() == 0
    assert sqlite.sums() == {"lines": lines}


def test_archives_are_read_once_across_kills_and_further_rotations(make_agent, sqlite, tmp_path):
    log, rules, numbers = tmp_path / "app.log", tmp_path / "logrotate.conf", itertools.count(1)
    log.touch()
    rules.write_text(f"{log} {{\nrotate 9\ncompress\ncompressoptions -1\ncreate\n}}\n")
    rules.chmod(0o644)

    def write(lines):
        with log.open("a") as file:
            file.writelines(f"number {next(numbers)}\n" for _ in range(lines))

    def rotate():
        subprocess.run([program("logrotate", "logrotate"), "-f", "-s", tmp_path / "state", rules], check=True)

    table = f"""
        [[collectors]]
        type = "tail"
        files = ["{log}"]
        pattern = '^number (?P<n>\\d+)$'
        metrics = [{{ key = "lines" }}, {{ key = "sum", value = "n" }}]
        """
    agent = make_agent(sqlite.sink, table).start()
    write(200_000)
    wait_for(lambda: sqlite.sums().get("lines") == 200_000)
    agent.kill()
    for _ in range(2):
        for _ in range(2):
            write(600_000)
            rotate()
        before = sqlite.sums()["lines"]
        agent.start()
        wait_for(lambda: sqlite.sums()["lines"] > before)  # noqa: B023
        agent.kill()
    written = next(numbers) - 1
    agent.start()
    wait_for(lambda: sqlite.sums()["lines"] >= written, 90, sqlite.sums)
    assert agent.stop() == 0
    assert sqlite.sums() == {"lines": written, "sum": written * (written + 1) // 2}


@pytest.mark.parametrize("method", ["create", "copytruncate"])
def test_a_stopped_agent_catches_up_on_generations_with_the_same_lines(start_agent, sqlite, tmp_path, method):
    log, rules = tmp_path / "app.log", tmp_path / "logrotate.conf"
    rules.write_text(f"{log} {{\nrotate 9\n{method}\n}}\n")
    rules.chmod(0o644)
    agent = start_agent(sqlite.sink, collector("tail", files=[str(log)], format="events"))

    def write():
        with log.open("a") as file:
            file.write('{"key": "jobs"}\n' * 5)

    write()
    wait_for(lambda: sqlite.sums().get("jobs") == 5)
    agent.process.send_signal(signal.SIGSTOP)
    for _ in range(4):
        subprocess.run([program("logrotate", "logrotate"), "-f", "-s", tmp_path / "state", rules], check=True)
        write()
    agent.process.send_signal(signal.SIGCONT)
    wait_for(lambda: sqlite.sums()["jobs"] >= 25, what=sqlite.sums)
    assert agent.stop() == 0
    assert sqlite.sums() == {"jobs": 25}
