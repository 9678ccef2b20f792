"""`spystats status`, `check` and `refused`, given what newcomers give them."""

import pytest

from support.agents import spystats
from support.plugins import sink, write_plugin
from support.waiting import wait_for


def test_status_and_refused_work_without_the_sinks_variables(make_agent):
    agent = make_agent(sink("jsonl", path="${ROWS}"), statsd=True, http={"token": "sésame"})
    agent.token = None
    agent.start(env={"ROWS": "rows.jsonl"})
    assert "0 rejected, started " in spystats("status", "-c", agent.config).stdout
    assert spystats("refused", "-c", agent.config).stderr == "Rows set aside: 0\n"


def test_another_agent_gets_the_token_meant_for_it(start_agent, make_agent):
    other, own = start_agent(http={"token": "theirs"}), make_agent(http={"token": "ours"})
    environment = {"SPYSTATS_CONFIG": str(own.config), "SPYSTATS_TOKEN": "theirs"}
    assert "Events: " in spystats("status", "--url", f"127.0.0.1:{other.port}", env=environment).stdout


@pytest.mark.parametrize(
    ("environment", "error"),
    [
        ({"SPYSTATS_URL": "mysql://spy:hunter2@127.0.0.1/stats"}, "expected one agent's URL"),
        ({"SPYSTATS_TOKEN": "hunter2\nmore"}, "the token holds a line break"),
    ],
)
def test_status_shows_no_secret(environment, error):
    said = spystats("status", env=environment).stderr
    assert error in said
    assert "hunter2" not in said


def test_status_says_when_the_port_is_not_an_agents(mysql_server):
    said = spystats("status", "--url", f"http://127.0.0.1:{mysql_server.port}").stderr
    assert said == f"error: what answers at http://127.0.0.1:{mysql_server.port} is not an agent's HTTP port\n"


def test_a_misspelt_sink_is_not_taken_for_one_with_nothing_refused(make_agent):
    agent = make_agent(sink("picky"), plugin_dirs=["plugins"])
    source = """
        class Picky(Sink):
            def open(self):
                yield self.write
            def write(self, batch):
                raise Refused("no")
    """
    write_plugin(agent.folder, "picky", source)
    agent.start().post({"key": "k"})
    wait_for(lambda: agent.sink("picky")["set_aside_rows"])
    assert 'did you mean "picky"' in spystats("refused", "-c", agent.config, "--sink", "pickey", "--replay").stderr


SINKS = """
class Leaky(Sink):
    token: Secret
    def open(self):
        raise ConnectionError(f"401 for {self.token.reveal()}")
        yield

class Slow(Sink):
    async def open(self):
        await asyncio.sleep(3600)
        yield

class Unfinished(Sink): ...
"""


@pytest.mark.parametrize(
    ("table", "ending"),
    [
        (sink("leaky", token="hunter2"), "401 for ***"),
        (sink("slow", write_timeout=0.1), "it took longer than write_timeout, 0.1s"),
        (
            sink("unfinished"),
            "config.toml: [[sinks]] 1: TypeError: Unfinished is a Sink, so it needs a method called `open`",
        ),
        (sink("jsonl", path="rows.jsonl"), "/rows.jsonl"),
        (sink("mysql", url="mysql://spy@127.0.0.1:1/stats", password_file="empty"), "/empty is empty"),
        (sink("mysql", url="mysql://spy@127.0.0.1:1/stats", password_file="wide"), "save the file as UTF-8"),
        (sink("mysql", url="mysql://spy@127.0.0.1:1/stats", password_file="spaced"), "use a variable"),
    ],
    ids=["leaky", "slow", "unfinished", "working", "empty secret", "utf-16 secret", "spaced secret"],
)
def test_check_says_in_one_line_how_opening_a_sink_went(make_agent, table, ending):
    agent = make_agent(table, plugin_dirs=["plugins"])
    write_plugin(agent.folder, "sinks", SINKS)
    (agent.folder / "empty").write_text("\n")
    (agent.folder / "spaced").write_text("hunter2 \n")
    (agent.folder / "wide").write_text("hunter2", "utf-16-le")
    [line] = spystats("check", "--connect", "-c", agent.config).stderr.splitlines()
    assert line.endswith(ending)


def test_an_empty_token_file_does_not_open_the_agent_to_all(make_agent):
    agent = make_agent(http={"token_file": "token"})
    (agent.folder / "token").touch()
    assert "token is empty" in spystats("check", "-c", agent.config).stderr


def test_a_misplaced_config_file_gets_the_right_usage():
    assert "options go after the command" in spystats("-c", "config.toml", "run").stderr
    assert spystats("check", "config.toml").stderr.startswith("usage: spystats check [-h] [-c FILE]")


def test_an_error_in_the_environment_names_the_variables_in_use():
    assert "with SPYSTATS_DB_URL: " in spystats("check", env={"SPYSTATS_DB_URL": "x"}).stderr
