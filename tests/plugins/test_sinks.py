"""Plugin sinks that fail, beside one that works."""

import pytest

from support.agents import Agent, spystats
from support.plugins import lines, sink, write_plugin
from support.stores import SqliteStore
from support.waiting import wait_for

SINKS = """
class _Notes(Sink):
    folder: Path = Path(".")

    async def open(self):
        yield self.write

    async def write(self, batch):
        if not (self.folder / "mended").exists():
            await self.fail()
        self.note(batch)

    def note(self, batch):
        with (self.folder / self.name).open("a") as notes:
            notes.writelines(f"{row.stat_key}\\n" for row in batch.rows())

class Raises(_Notes):
    async def fail(self):
        raise ConnectionError("no route")

class Exits(_Notes):
    async def fail(self):
        sys.exit(1)

class Cancels(_Notes):
    async def fail(self):
        raise asyncio.CancelledError

class Hangs(_Notes):
    write_timeout = "1s"
    async def fail(self):
        await asyncio.sleep(3600)

class HangsInThread(_Notes):
    write_timeout = "1s"
    def write(self, batch):
        if (self.folder / "mended").exists():
            return self.note(batch)
        while not (self.folder / "mended").exists():
            time.sleep(0.05)
        raise OSError("too late")

class SwallowsCancellation(Hangs):
    async def fail(self):
        while True:
            try:
                await asyncio.sleep(3600)
            except asyncio.CancelledError:
                pass

class Blocks(_Notes):
    write_timeout = "0.5s"
    async def write(self, batch):
        if not (self.folder / "blocked").exists():
            (self.folder / "blocked").touch()
            time.sleep(3600)
        await super().write(batch)
    async def fail(self):
        raise OSError("it blocked the event loop before")

class Leaks(_Notes):
    token: Secret
    async def fail(self):
        raise OSError(f"401 for {self.token.reveal()}")

class YieldsNothing(_Notes):
    async def open(self):
        yield self.write if (self.folder / "mended").exists() else None

class Refuses(_Notes):
    async def write(self, batch):
        if any(row.stat_key == "bad" for row in batch.rows()):
            raise Refused("no bad keys here")
        self.note(batch)

class Plain(_Notes):
    def __init__(self):
        self.thread = threading.current_thread()
    def open(self):
        assert threading.current_thread() is self.thread is not threading.main_thread()
        yield self.write
    def write(self, batch):
        assert threading.current_thread() is self.thread
        self.note(batch)
"""
UNIMPORTABLE = """
from faulty import _Notes
assert (Path(__file__).parents[1] / "mended").exists(), "a library is missing"
class Unimportable(_Notes): ...
"""
FAILURES = {
    "raises": "ConnectionError: no route",
    "exits": "the plugin called exit(1)",
    "cancels": "the plugin raised CancelledError",
    "hangs": "took longer than write_timeout",
    "hangs_in_thread": "took longer than write_timeout",
    "swallows_cancellation": "took longer than write_timeout",
    "blocks": "it blocked the event loop",
    "leaks": "401 for ***",
    "yields_nothing": "open() must `yield` a function that writes a batch",
    "unimportable": "a library is missing",
}
KEYS = ["bad", "good", "other"]


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sinks")
    write_plugin(folder, "faulty", SINKS)
    write_plugin(folder, "unimportable", UNIMPORTABLE)
    tables = [sink(name, **({"token": "hunter2"} if name == "leaks" else {})) for name in FAILURES]
    store = SqliteStore(folder / "stats.db")
    agent = Agent(folder, store.sink, *tables, sink("refuses"), sink("plain"), plugin_dirs=["plugins"])
    agent.store = store
    try:
        agent.start()
        assert agent.post([{"key": key} for key in KEYS]).status == 200
        yield agent
    finally:
        agent.kill()


def test_failing_sinks_are_reported_hold_up_no_other_and_get_every_row_once_mended(agent):
    for name, error in FAILURES.items():
        wait_for(lambda name=name, error=error: error in (agent.sink(name)["error"] or ""), what=agent.status)
    wait_for(lambda: agent.store.sums() == dict.fromkeys(KEYS, 1))
    logged = {event["sink"]: event for event in agent.log_events("sink failed")}
    assert 'raise ConnectionError("no route")' in logged["raises"]["traceback"]
    assert "time.sleep(3600)" in agent.log_events("sink blocked the event loop")[0]["traceback"]
    assert "hunter2" not in agent.log

    (agent.folder / "mended").touch()
    wait_for(lambda: all(agent.sink(name)["stored_rows"] == 3 for name in FAILURES), 60, agent.status)
    # At least once: on a busy machine a write may end just after its time limit.
    assert {name: set(lines(agent.folder / name)) for name in FAILURES} == {name: set(KEYS) for name in FAILURES}


def test_a_refused_row_is_set_aside_and_the_rest_are_written(agent):
    wait_for(lambda: (status := agent.sink("refuses"))["set_aside_rows"] == 1 and status["stored_rows"] == 2)
    assert sorted(lines(agent.folder / "refuses")) == ["good", "other"]
    assert "no bad keys here" in spystats("refused", "-c", agent.config).stdout


def test_a_sink_of_plain_functions_runs_in_one_thread_of_its_own(agent):
    wait_for(lambda: agent.sink("plain")["stored_rows"] == 3, what=lambda: agent.sink("plain"))
    assert sorted(lines(agent.folder / "plain")) == KEYS
