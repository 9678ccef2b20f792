"""`spystats new`, `test` and `plugins`."""

import json
import re
import signal
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from spystats.agent import reference_page
from spystats.agent.cli import main
from spystats.agent.config import load_config
from spystats.agent.discovery import Registry
from spystats.agent.reference import own_settings, summary
from spystats.sdk import Collector, Sink
from support.agents import SPYSTATS, spystats
from support.plugins import write_plugin
from support.ports import free_port

TRIED = '''
from dataclasses import dataclass

@dataclass
class Target:
    port: int
    """Where to knock."""

class Echo(Sampler):
    """Records its settings.

    This paragraph is for maintainers.
    """

    level: float
    """How high.
    In metres."""
    labels: list[str] = ["plain"]
    targets: list[Target] = []
    token: Secret = Secret("hunter2")
    interval = "50ms"

    def sample(self, out):
        print("debugging")
        for label in self.labels:
            out.gauge("level", self.level + sum(target.port for target in self.targets), label=label)

class Totals(Sampler):
    interval = "50ms"
    reading = 0
    async def sample(self, out):
        self.reading += 7
        out.total("sent", self.reading)
        out.gauge("reading", self.reading)

class Faulty(Sampler):
    def sample(self, out):
        out.gauge("good", 1)
        out.gauge("text", "high"), out.gauge("text", "high"), out.count("")
        return 1 / 0

class Stuck(Sampler):
    def sample(self, out):
        threading.Event().wait()
'''


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_plugin(tmp_path, "tried", TRIED)
    return tmp_path


@pytest.fixture
def command(capsys):
    """In this process, for commands that start no plugin."""

    def run(*arguments):
        return main(arguments), *capsys.readouterr()

    return run


def rows(*arguments):
    result = spystats("test", "--format", "json", *arguments)
    assert result.returncode == 0, result.stderr
    return [(row["stat_key"], row["string_value"], row["numeric_value"]) for row in json.loads(result.stdout)]


def test_settings_come_from_the_command_line_and_nothing_is_stored(folder):
    before = sorted(folder.rglob("*"))
    settings = ["type=echo", "level=1.5", "labels=007,b", "targets=[{port = 80}]", "tags.env=x"]
    assert rows("plugins/tried.py", "--runs", "1", *settings) == [
        ("level", '{"env":"x","label":"007"}', 81.5),
        ("level", '{"env":"x","label":"b"}', 81.5),
    ]
    assert sorted(folder.rglob("*")) == before


def test_settings_come_from_a_config_whose_sink_lacks_its_password(folder):
    (folder / "config.toml").write_text(
        '[agent]\nplugin_dirs = ["plugins"]\n[[sinks]]\ntype = "mysql"\nurl = "${UNSET}"\n'
        '[[collectors]]\ntype = "echo"\nlevel = 1\n'
        '[[collectors]]\ntype = "echo"\nname = "tank"\nlevel = 2\nprefix = "a"'
    )
    assert rows("tank", "-c", "config.toml", "prefix=b") == [("b.level", "plain", 2)]


def test_a_sampler_of_totals_shows_rows_and_each_gauge_once(folder):
    assert rows("totals") == [("reading", None, 14), ("sent", None, 7)]


def test_rows_rejections_and_the_plugins_own_traceback_are_all_shown(folder):
    result = spystats("test", "faulty")
    assert result.returncode == 1
    assert re.search(r"good .* 1  gauge", result.stdout)
    assert "rejected: 'text': the value must be a number, not 'high' (2 times)" in result.stderr
    assert "the key is empty" in result.stderr
    assert re.findall(r'File "(.*?)"', result.stderr) == [str(folder / "plugins" / "tried.py")]
    assert result.stderr.endswith("error: ZeroDivisionError: division by zero\n")


def test_a_hang_ends_the_command_and_shows_where(folder):
    result = spystats("test", "stuck", "timeout=0.5s")
    assert result.returncode == 1
    assert "threading.Event().wait()" in result.stderr
    assert result.stderr.endswith("error: timed out after 0.5s\n")


def test_a_listener_runs_for_its_seconds_or_until_interrupted(folder):
    port = free_port()
    assert rows("statsd", f"udp={port}", "--seconds", "0.05") == []
    arguments = [SPYSTATS, "test", "statsd", f"udp={port}", "--seconds", "1h", "--format", "csv"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            next(line for line in process.stderr if "Ctrl-C" in line)
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.sendto(b"sale:3|c", ("127.0.0.1", port))
        finally:
            process.send_signal(signal.SIGINT)
        assert re.search(r",sale,.*,3(\.0)?,,count", process.stdout.read())
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["echo"], 'echo: the key "level" is missing; give it as KEY=VALUE'),
        (["echo", "level=high"], 'key "level": expected float, got str'),
        (["echo", "level"], 'expected KEY=VALUE, got "level"'),
        (["echo", "level=1", "level.x=2"], '"level" is given both as a value and as a table'),
        (["ecko"], 'did you mean "echo"?'),
        (["sqlite"], "sqlite is a sink"),
        (["plugins/tried.py"], "add one of type=echo, type=totals"),
        (["plugins/missing.py"], "plugins/missing.py is not a file"),
        (["plugins/empty.py"], "has no subclass of Sampler or Listener"),
        (["plugins/broken.py"], "    import missing_library\n"),
        (["echo", "-c", "missing.toml"], "missing.toml: can't read it"),
    ],
)
def test_a_mistake_in_trying_a_plugin_is_named(folder, command, monkeypatch, arguments, message):
    monkeypatch.setattr("spystats.agent.commands.test.configure_logging", lambda *_: None)
    write_plugin(folder, "empty", "")
    write_plugin(folder, "broken", "import missing_library")
    code, _, error = command("test", *arguments)
    assert (code, message in error) == (1, True), error


def test_plugins_lists_each_with_its_settings_and_names_a_broken_file(folder, command):
    write_plugin(folder, "broken", "class Broken(Sampler): 1 / 0")
    code, listing, _ = command("plugins")
    assert code == 0
    assert re.search(
        r"echo +sampler +Records its settings.\n +Settings: interval, level, labels, targets, token", listing
    )
    assert re.search(r"statsd +listener", listing)
    assert re.search(r"mysql +sink", listing)
    assert "broken.py fails to import: ZeroDivisionError" in " ".join(listing.split())
    assert "class Broken(Sampler): 1 / 0" in command("plugins", "broken")[2]
    assert 'did you mean "mysql"?' in command("plugins", "mysq")[2]


def test_a_plugins_table_has_the_strings_under_its_fields_and_its_defaults_can_be_pasted(folder, command):
    table = command("plugins", "echo")[1]
    assert "# How high. In metres. (number, required)\n# level = ...\n" in table
    assert "# Where to knock. (integer, required)\n" in table
    assert "hunter2" not in table
    pasted = re.sub(r"(?m)^# (?!name)(\w+ = [^.].*)$", r"\1", table) + "level = 1"
    (folder / "config.toml").write_text('[agent]\nplugin_dirs = ["plugins"]\n' + pasted)
    echo = load_config(folder / "config.toml").collectors[0].require()
    assert (echo.labels, echo.interval, "labels = " in pasted) == (["plain"], 0.05, True)
    assert {"echo", "statsd"} <= {
        table["type"] for table in tomllib.loads(command("plugins", "--all")[1])["collectors"]
    }


def test_new_plugins_of_each_kind_pass_their_tests_and_load_with_the_printed_config(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    names = {"QueueDepth": "sampler", "queue": "sampler", "test-runs": "sampler", "bell": "listener", "vault": "sink"}
    for name, kind in names.items():
        code, advice, _ = command("new", name, "--kind", kind)
        Path("config.toml").write_text(advice.partition("config.toml`:")[2])
        config = load_config(Path("config.toml"))
        assert (code, [spec.failure for spec in config.collectors + config.sinks if spec.failure]) == (0, [])
    result = subprocess.run([sys.executable, "-m", "pytest", "-q", "plugins"], capture_output=True, text=True)
    assert "5 passed" in result.stdout, result.stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tried", "already exists; nothing was written"),
        ("../up", "a plugin's name is a letter"),
        ("system", "is installed already"),
        ("sampler", "the class name Sampler is taken"),
        ("none", "the class name None is taken"),
    ],
)
def test_new_refuses_a_name_that_cannot_work(folder, command, name, message):
    code, _, error = command("new", name)
    assert (code, message in error) == (1, True), error
    assert [path.name for path in folder.rglob("*.py")] == ["tried.py"]


def test_the_settings_page_is_up_to_date():
    page = Path(__file__).parents[2] / "docs" / "settings.md"
    assert page.read_text("utf-8") == reference_page.page(), f"run: {reference_page.COMMAND}"


@pytest.mark.parametrize("contract", [Collector, Sink])
def test_every_built_in_says_what_it_and_its_settings_mean(contract):
    registry = Registry(contract, [])
    plugins = list(map(registry.load, registry.types))
    assert all(map(summary, plugins))
    assert [(plugin, setting) for plugin in plugins for setting in own_settings(plugin) if not setting.meaning] == []
