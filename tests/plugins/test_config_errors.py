"""A fault in the config names the file, the table and the cause, and shows no secret."""

import re
from datetime import timedelta
from ipaddress import IPv4Network
from zoneinfo import ZoneInfo

import pytest

from spystats.agent.config import load_config
from spystats.sdk import ConfigError
from support.agents import spystats
from support.plugins import write_plugin

SECRET = "hunter2"
PLUGIN = """
import re, enum
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import IPv4Network
from zoneinfo import ZoneInfo

class Mode(enum.Enum):
    FAST = "fast"

@dataclass
class Target:
    port: int
    wait: timedelta | None = None

class Mine(Sampler):
    targets: list[Target] = []
    paths: Path | list[Path] = []
    pattern: re.Pattern | None = None
    mode: Mode = Mode.FAST
    zone: ZoneInfo | None = None
    network: IPv4Network | None = None
    token: Secret = ""
    limit = 5
    def validate(self):
        if self.token.reveal().startswith("hunter"):
            raise ValueError(f"{self.token.reveal()} is too short a token")
    def sample(self, out): ...
"""
AGENT = '[agent]\nplugin_dirs = ["plugins"]\n'
MINE = AGENT + '[[collectors]]\ntype = "system"\n[[collectors]]\ntype = "mine"\n'
MYSQL = f'[[sinks]]\ntype = "mysql"\nurl = "mysql://spy:{SECRET}@db/stats"\n'
STATSD = '[[collectors]]\ntype = "statsd"\n'

FAULTS = {
    "[agnet]": 'unknown table "agnet"; did you mean "agent"?',
    "[agent\n": "not valid TOML: Expected ']' at the end of a table declaration (at line 1, column 7)",
    f'[http]\ntoken = "{SECRET}\n': "not valid TOML: Illegal character '\\n' (at line 2",
    f"[http]\ntoken = {SECRET}\n": "not valid TOML: Invalid value (at line 2",
    '[agent]\nserver =\xa0"a"': "not valid TOML: Invalid value (at line 2, column 9); that is a no-break space",
    "[agent]\nserver = “a”": "not valid TOML: Invalid value (at line 2, column 10); that is a left double quot",
    "[[agent]]": "agent must be one table, headed [agent]",
    '[collectors]\ntype = "system"': "each of collectors is a table headed [[collectors]]",
    "[agent]\nwindw = 5": '[agent]: unknown key "windw"; did you mean "window"?',
    '[agent]\nwindow = "1 minute"': '[agent]: key "window": expected a duration above zero, such as "90s"',
    "[agent]\nwindow = nan": '[agent]: key "window": expected a duration above zero',
    "[agent]\nwindow = true": '[agent]: key "window": expected a duration above zero',
    '[agent]\nmax_series = "many"': '[agent]: key "max_series": expected int, got str',
    "[agent]\nmax_series = 0": '[agent]: key "max_series": expected int >= 1',
    f'[agent]\nmax_spool = "{"9" * 400}GB"': '[agent]: key "max_spool": expected a size above zero',
    '[agent]\nlog_level = "loud"': '[agent]: key "log_level": expected one of debug, info, warning, error, got',
    '[agent]\nplugin_dirs = "plugins"': '[agent]: key "plugin_dirs": expected array, got str',
    "[agent]\nplugin_dirs = [1]": '[agent]: key "plugin_dirs": item 1: expected str, got int',
    '[agent]\nstate_dir = "a\\u0000"': '[agent]: key "state_dir": expected a path',
    '[agent]\nstate_dir = "~nobody-here/x"': '[agent]: key "state_dir": no such home folder',
    '[agent]\nserver = "${UNSET}"': '[agent]: key "server": the environment variable UNSET is not set',
    '[agent]\nwindow = "${PASSWORD}"': '[agent]: key "window": expected a duration above zero',
    '[agent]\nlog_level = "${PASSWORD}"': '[agent]: key "log_level": expected one of',
    '[agent]\nwindow_file = "secret"': '[agent]: key "window": expected a duration above zero',
    f'[http]\nlisten = "http://me:{SECRET}@host"': '[http]: key "listen": expected an address',
    "[http]\ntoken = 12": '[http]: key "token": expected text, got int',
    '[http]\ntoken_file = "missing"': '[http]: key "token_file": can\'t read',
    '[http]\ntoken_file = "huge"': '[http]: key "token_file": ',
    f'[http]\ntoken = "{SECRET}"\ntoken_file = "secret"': '[http]: give "token" or "token_file", not both',
    "[[collectors]]\ninterval = 1": '[[collectors]] 1: the key "type" is missing',
    '[[collectors]]\ntype = "statd"': '[[collectors]] 1: unknown type "statd"; did you mean "statsd"?',
    '[[collectors]]\ntype = "mine"': '[[collectors]] 1: unknown type "mine"',
    STATSD + STATSD: '[[collectors]] 2: [[collectors]] 1 is already called "statsd"',
    STATSD + "udp = 99999": '[[collectors]] 1: key "udp": expected an address',
    STATSD + "tags.a = [1]": '[[collectors]] 1: key "tags": key "a": expected str or int or float or bool, got array',
    MINE + "targets = [{port = 1}, {prot = 2}]": '[[collectors]] 2: key "targets": item 2: unknown key "prot"; did you',
    MINE + "targets = [{}]": '[[collectors]] 2: key "targets": item 1: the key "port" is missing',
    MINE + "targets = [{port = 1, wait = -1}]": '[[collectors]] 2: key "targets": item 1: key "wait": expected a dur',
    MINE + "targets = [80]": '[[collectors]] 2: key "targets": item 1: expected a table, got int',
    MINE + "paths = 1": '[[collectors]] 2: key "paths": expected str or array, got int',
    MINE + "pattern = '('": '[[collectors]] 2: key "pattern": not a regular expression: missing )',
    MINE + "mode = 'slow'": "[[collectors]] 2: key \"mode\": expected one of fast, got 'slow'",
    MINE + "zone = 'Mars/Olympus'": '[[collectors]] 2: key "zone": not a valid ZoneInfo',
    MINE + "network = '${PASSWORD}'": '[[collectors]] 2: key "network": ',
    MINE + "limit = 6": '[[collectors]] 2: unknown key "limit"; to make it a setting, give it a type in Mine',
    MINE + f"token = '{SECRET}'": "[[collectors]] 2: *** is too short a token",
    MYSQL + "poolsize = 2": '[[sinks]] 1: unknown key "poolsize"; did you mean "pool_size"?',
    MYSQL.replace("mysql://", "postgres://"): '[[sinks]] 1: key "url": expected mysql://',
    '[[sinks]]\ntype = "mysql"': '[[sinks]] 1: the key "url" is missing',
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    write_plugin(tmp_path, "mine", PLUGIN)
    (tmp_path / "secret").write_text(SECRET)
    with (tmp_path / "huge").open("w") as huge:
        huge.truncate(2**31)
    return tmp_path / "config.toml"


@pytest.mark.parametrize("text", FAULTS, ids=lambda text: text[-40:])
def test_a_fault_is_named_with_its_place(path, text):
    path.write_text(text)
    with pytest.raises(ConfigError) as caught:
        load_config(path)
    assert str(caught.value).startswith(f"{path}: {FAULTS[text]}")
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_command_prints_one_line_and_no_traceback(path, command):
    path.write_text(MYSQL + "poolsize = 2")
    result = spystats(command, "-c", path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f'error: {path}: [[sinks]] 1: unknown key "poolsize"; did you mean "pool_size"?\n'


def test_an_unknown_type_says_where_plugins_are_looked_for(path):
    for agent, hint in [
        ("", "needs its folder in plugin_dirs"),
        (AGENT.replace("plugins", "addons"), "addons does not"),
    ]:
        path.write_text(agent + '[[collectors]]\ntype = "mine"')
        with pytest.raises(ConfigError, match=hint):
            load_config(path)


def test_values_take_their_fields_types_also_from_variables(path, monkeypatch):
    monkeypatch.setenv("PORT", "80")
    monkeypatch.setenv("TRICKY", '007"\n[agent]')
    table = """
        targets = [{port = "${PORT}", wait = "1h30m"}, {port = 1, wait = "${UNSET:-}"}]
        paths = "logs"
        pattern = 'a+$${PORT}'
        zone = "Europe/Paris"
        network = "10.0.0.0/8"
        tags = {a = "${TRICKY}", b = "${PORT}", c = 1, d = true}
        """
    path.write_text(MINE + table)
    mine = load_config(path).collectors[1].plugin
    assert [(target.port, target.wait) for target in mine.targets] == [(80, timedelta(minutes=90)), (1, None)]
    assert (mine.paths, mine.pattern) == (path.parent / "logs", re.compile("a+${PORT}"))
    assert (mine.zone, mine.network) == (ZoneInfo("Europe/Paris"), IPv4Network("10.0.0.0/8"))
    assert mine.tags == {"a": '007"\n[agent]', "b": "80", "c": 1, "d": True}


def test_the_agents_variables_give_what_the_file_leaves_out(path, monkeypatch, tmp_path):
    variables = {"STATE_DIR": tmp_path / "volume", "TOKEN": "guard", "SERVER": "a", "DB_URL": "mysql://spy@db/stats"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SPYSTATS_{name}", str(value))
    path.write_text('[agent]\nserver = "b"')
    config = load_config(path)
    assert (config.agent.state_dir, config.agent.server) == (tmp_path / "volume", "b")
    assert (config.http.token.reveal(), [sink.type for sink in config.sinks]) == ("guard", ["mysql"])
    path.write_text('[http]\ntoken_file = "secret"\n[[sinks]]\ntype = "sqlite"')
    config = load_config(path)
    assert (config.http.token.reveal(), [sink.type for sink in config.sinks]) == (SECRET, ["sqlite"])


CLEAN = '# Zoë\'s agent\n[agent]\nserver = "café"\n[http]\ntoken_file = "token"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_people_save_them_read_like_clean_ones(path, encoding, newline):
    path.write_text(CLEAN, encoding, newline=newline)
    path.with_name("token").write_text("sécret\n", encoding, newline=newline)
    config = load_config(path)
    assert (config.agent.server, config.http.token.reveal()) == ("café", "sécret")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "line 1 is not UTF-8; save the file as UTF-8"),
        (CLEAN.encode("utf-16"), "line 1 is not UTF-8; save the file as UTF-8"),
        (b"#" * 5_000_000, "the file is over 4194304 bytes"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
    ],
    ids=["windows-1252", "utf-16", "huge", "deep"],
)
def test_a_file_that_cannot_be_read_says_why(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(ConfigError, match=cause):
        load_config(path)
