"""The built-ins as users configure them."""

import re
import subprocess
import sys
import tomllib
from importlib.metadata import entry_points

import psutil
import pytest

from spystats.agent.config import load_config
from spystats.collectors import system
from support.collecting import PAGE, Running, section, undocumented, values
from support.ports import free_port
from support.waiting import wait_for

BUILT_IN = {entry.name: entry for entry in entry_points(group="spystats.collectors") if entry.dist.name == "spystats"}


def examples(type_):
    return re.findall(r"```toml\n(.*?)```", section(type_), re.DOTALL)


@pytest.mark.parametrize("type_", BUILT_IN)
def test_each_built_in_has_examples_that_are_valid(type_, tmp_path, monkeypatch):
    for variable in re.findall(r"\$\{(\w+)\}", PAGE.read_text()):
        monkeypatch.setenv(variable, "secret")
    assert examples(type_)
    for example in examples(type_):
        (tmp_path / "config.toml").write_text(f'{example}\n[[sinks]]\ntype = "sqlite"\n')
        for spec in load_config(tmp_path / "config.toml").collectors:
            assert isinstance(spec.require(), BUILT_IN[type_].load())


def test_the_documented_patterns_fit_the_documented_lines(tmp_path):
    (tmp_path / "latest.log").write_text(re.search(r"```text\n(.*?)```", section("tail"), re.DOTALL)[1])
    [table] = tomllib.loads(examples("tail")[1])["collectors"]
    del table["type"]
    tail = Running(
        BUILT_IN["tail"].load().from_table({**table, "files": ["latest.log"], "start": "beginning"}, tmp_path)
    )
    tail.close()
    found = values(tail.rows())
    assert (found["player.login", "Zoë"], found["server.lag_ms:max"]) == (1, 2503)


def test_loading_the_collectors_loads_no_library_that_they_may_not_need():
    script = "import sys, spystats.collectors.exec, spystats.collectors.tail, spystats.collectors.sql"
    script += ", spystats.collectors.http_check; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "aiomysql", "cryptography"} & set(loaded)


def test_samplers_reach_the_database_and_secrets_reach_nothing(start_agent, store, site):
    site.body = "queue_depth 7\n"
    dead = f"127.0.0.1:{free_port()}"
    tables = [
        'type = "system"',
        f'type = "process"\nname = "tests"\nprogram = "{psutil.Process().name()}"',
        f'type = "prometheus"\nurl = "http://ann:hush@{site.host}/metrics?key=hush"',
        f'type = "prometheus"\nname = "dead"\nurl = "http://ann:hush@{dead}/hush"\ntoken = "hush"',
        f'type = "http_check"\nurl = "https://ann:hush@{dead}/hush"\nheaders = {{ X-Key = "hush" }}',
        f'type = "mysql_status"\nurl = "mysql://ann:hush@{dead}"',
        f'type = "minecraft"\naddress = "{dead}"',
        f'type = "sql"\nurl = "{store.url}"\nqueries = [{{ key = "answer", sql = "SELECT 42 AS value" }}]',
        """type = "exec"\ncommand = "echo 'ran:1|c'; echo $KEY; echo $KEY >&2; exit 1"\nenv = { KEY = "hush" }""",
    ]
    agent = start_agent(store.sink, *(f'[[collectors]]\ninterval = "1s"\n{table}\n' for table in tables))
    wanted = {"system.cpu.percent", "process.cpu_percent", "queue_depth", "http_check.up", "mysql.up", "answer", "ran"}
    wait_for(lambda: wanted | {"minecraft.up"} <= store.sums().keys(), what=store.sums)
    status = agent.status()
    assert agent.stop() == 0
    rows = store.rows()
    last = {row["stat_key"]: row["numeric_value"] for row in rows}
    assert (last["queue_depth"], last["answer"], last["http_check.up"], last["mysql.up"]) == (7, 42, 0, 0)
    assert last["system.memory.total_bytes"] == psutil.virtual_memory().total
    assert 0 <= last["system.cpu.percent"] <= 100
    assert {row["server"] for row in rows} == {"test"}
    assert "/" in {row["string_value"] for row in store.rows("system.disk.percent")}
    failing = {collector["name"] for collector in status["collectors"] if collector["state"] == "failing"}
    assert failing == {"dead", "mysql_status", "exec"}
    assert "hush" not in f"{status} {agent.log} {rows}"
    assert not undocumented("system", {*system.METRICS, *(key for key in last if key.startswith("system."))})
