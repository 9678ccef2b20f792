"""Plugins that fail in every way share one agent, which must carry on."""

import signal
import time
from itertools import pairwise

import pytest

from support.agents import Agent
from support.plugins import collector, lines, write_plugin
from support.stores import SqliteStore
from support.waiting import wait_for

FAULTY = """
class Steady(Sampler):
    async def sample(self, out):
        await asyncio.to_thread(out.count, "steady")

class Raises(Sampler):
    async def sample(self, out):
        out.gauge("before.the.error", 1)
        __import__("logging").getLogger("mine").warning("about to fail")
        {}["wanted"]

class RaisesInThread(Sampler):
    def sample(self, out):
        next(iter([]))

class RaisesInInit(Sampler):
    def __init__(self):
        1 / 0
    def sample(self, out): ...

class HangsInInit(Sampler):
    def __init__(self):
        threading.Event().wait()
    def sample(self, out): ...

class Hangs(Sampler):
    async def sample(self, out):
        await asyncio.sleep(3600)

class HangsInThread(Sampler):
    def sample(self, out):
        time.sleep(3600)

class SwallowsCancellation(Sampler):
    async def sample(self, out):
        while True:
            try:
                await asyncio.sleep(3600)
            except BaseException:
                pass

class UsesUpThreads(Sampler):
    async def sample(self, out):
        await asyncio.gather(*(asyncio.to_thread(time.sleep, 3600) for _ in range(40)))

class Exits(Sampler):
    async def sample(self, out):
        sys.exit(3)

class ExitsInThread(Sampler):
    def sample(self, out):
        sys.exit(4)

class ExitsInCallback(Sampler):
    async def sample(self, out):
        asyncio.get_running_loop().call_soon(sys.exit)

class Interrupts(Sampler):
    async def sample(self, out):
        raise KeyboardInterrupt

class CancelsItself(Sampler):
    async def sample(self, out):
        raise asyncio.CancelledError

class ReturnsReadings(Sampler):
    def sample(self, out):
        return {"depth": 1}

class RaisesOddText(Sampler):
    def sample(self, out):
        out.reject(OSError("not text"))
        out.report("figure", True)
        raise ValueError("\\udcff" + "x" * 1_000_000)

class Leaks(Sampler):
    token: Secret
    def sample(self, out):
        out.reject(f"bad answer to {self.token.reveal()[:10]}…")
        raise OSError(f"can't fetch /?token={self.token.reveal()}")

class Recovers(Sampler):
    needs: Path
    def sample(self, out):
        out.count("recovered", len(self.needs.read_text()))

class Slow(Sampler):
    notes: Path
    def sample(self, out):
        with self.notes.open("a", buffering=1) as notes:
            print("begin", file=notes)
            time.sleep(0.35)
            print("end", file=notes)

class SlowToCancel(Sampler):
    notes: Path
    async def sample(self, out):
        with self.notes.open("a", buffering=1) as notes:
            print("begin", file=notes)
            try:
                await asyncio.sleep(3600)
            finally:
                try:
                    await asyncio.sleep(0.35)
                finally:
                    print("end", file=notes)

class FailsToListen(Listener):
    async def listen(self, out):
        raise OSError("port taken")
        yield

class NeverReady(Listener):
    async def listen(self, out):
        await asyncio.sleep(3600)
        yield

class NeverStops(Listener):
    async def listen(self, out):
        yield
        await asyncio.sleep(3600)

class TaskDies(Listener):
    async def listen(self, out):
        async def pump():
            await asyncio.sleep(0.05)
            raise ConnectionError("the feed is gone")
        self.task = asyncio.create_task(pump())
        yield

class GroupDies(Listener):
    async def listen(self, out):
        async def pump():
            await asyncio.sleep(0.05)
            raise ConnectionError("the feed is gone")
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(pump())
            yield

class ListenerExits(Listener):
    async def listen(self, out):
        await asyncio.sleep(0.05)
        sys.exit(5)

class ListenerReturns(Listener):
    async def listen(self, out):
        await asyncio.sleep(0.05)

class DrainsSlowly(Listener):
    def listen(self, out):
        yield
        time.sleep(3.2)
        out.count("drained")

class Closes(Sampler):
    def sample(self, out):
        self.out = out
    def close(self):
        self.out.count("closed")
"""

# The error in status, and a line of the plugin's that its traceback must show.
FAILURES = {
    "syntax": ("SyntaxError", "class Syntax(Sampler)"),
    "lacks_library": ("No module named 'no_such_library'", "import no_such_library"),
    "exits_on_import": ("the plugin called exit(2)", "sys.exit(2)"),
    "raises": ("KeyError: 'wanted'", '{}["wanted"]'),
    "raises_in_thread": ("StopIteration", "next(iter([]))"),
    "raises_in_init": ("ZeroDivisionError", "1 / 0"),
    "hangs_in_init": ("__init__ timed out after 0.5s", "threading.Event().wait()"),
    "hangs": ("timed out after 0.5s", "await asyncio.sleep(3600)"),
    "hangs_in_thread": ("timed out after 0.5s", "time.sleep(3600)"),
    "swallows_cancellation": ("timed out after 0.5s", "await asyncio.sleep(3600)"),
    "exits": ("the plugin called exit(3)", "sys.exit(3)"),
    "exits_in_thread": ("the plugin called exit(4)", "sys.exit(4)"),
    "interrupts": ("KeyboardInterrupt", "raise KeyboardInterrupt"),
    "cancels_itself": ("CancelledError", None),
    "returns_readings": ("call `out.gauge(key, value)`", None),
    "raises_odd_text": ("ValueError: \\udcffxxx", "raise ValueError"),
    "fails_to_listen": ("OSError: port taken", 'raise OSError("port taken")'),
    "never_ready": ("had not reached its `yield` after 0.5s", "await asyncio.sleep(3600)"),
    "task_dies": ("the feed is gone", "raise ConnectionError"),
    "group_dies": ("the feed is gone", "raise ConnectionError"),
    "listener_exits": ("the plugin called exit(5)", "sys.exit(5)"),
    "listener_returns": ("listen() returned", None),
}
HANGING = ["hangs_in_init", "hangs", "hangs_in_thread", "swallows_cancellation", "never_ready"]
STUCK = ["hangs_in_init", "hangs_in_thread", "swallows_cancellation"]


def faulty_agent(folder):
    store = SqliteStore(folder / "stats.db")
    write_plugin(folder, "faulty", FAULTY)
    write_plugin(folder, "syntax", "class Syntax(Sampler)\n")
    write_plugin(folder, "lacks", "import no_such_library\nclass LacksLibrary(Sampler): ...")
    write_plugin(folder, "leaves", "sys.exit(2)\nclass ExitsOnImport(Sampler): ...")
    write_plugin(folder, "late", "import helper\nclass Late(Sampler):\n  def sample(self, out): out.count(helper.KEY)")
    tables = [collector(name, interval=0.1, timeout=0.5 if name in HANGING else 60) for name in FAILURES]
    tables += [
        collector(name, interval=0.1) for name in ("steady", "uses_up_threads", "exits_in_callback", "late", "closes")
    ]
    tables += [collector(name, interval=0.1, timeout=0.1, notes=name) for name in ("slow", "slow_to_cancel")]
    tables += [collector("leaks", token="hunter2-hunter2"), collector("recovers", interval=0.1, needs="needed")]
    tables += [collector("hangs", name="hangs_patiently", timeout="1h"), collector("never_stops", timeout=0.5)]
    agent = Agent(folder, store.sink, *tables, collector("drains_slowly"), plugin_dirs=["plugins"])
    agent.store = store
    return agent


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    agent = faulty_agent(tmp_path_factory.mktemp("faulty"))
    try:
        yield agent.start()
    finally:
        agent.kill()


def failing(agent, name, error=""):
    return wait_for(
        lambda: (status := agent.collector(name))["state"] == "failing" and error in status["error"] and status,
        what=lambda: agent.collector(name),
    )


def test_a_plugin_recovers_once_its_cause_is_gone(agent):
    failing(agent, "recovers", "FileNotFoundError"), failing(agent, "late", "No module named 'helper'")
    (agent.folder / "needed").write_text("x")
    write_plugin(agent.folder, "helper", "KEY = 'late'")
    wait_for(lambda: agent.store.sums().keys() >= {"recovered", "late"}, 90)
    assert [agent.collector(name)["error"] for name in ("recovers", "late")] == [None, None]


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_shows_in_status_and_log_with_the_plugins_own_traceback(agent, name):
    error, line = FAILURES[name]
    status = failing(agent, name, error)
    assert any(error in event["error"] for event in agent.log_events("collector failed") if event["collector"] == name)
    if line:
        assert line in status["traceback"]
        first_frame = next(text for text in status["traceback"].splitlines() if "File " in text)
        assert str(agent.folder / "plugins") in first_frame, status["traceback"]


@pytest.mark.parametrize("name", [name for name in FAILURES if name not in STUCK])
def test_a_failing_plugin_is_tried_again(agent, name):
    wait_for(lambda: agent.collector(name)["failures"] >= 2)


def test_tries_back_off_and_the_same_error_is_logged_once(agent):
    wait_for(lambda: agent.collector("raises")["failures"] >= 3)
    status = agent.status()
    failures = next(found["failures"] for found in status["collectors"] if found["name"] == "raises")
    # The pauses are at least 0.5, 1, 2, … up to 30 seconds.
    assert sum(min(2**number / 2, 30) for number in range(failures - 1)) <= status["uptime"] + 0.1
    assert len([event for event in agent.log_events("collector failed") if event["collector"] == "raises"]) == 1


def test_the_others_go_on_and_readings_before_an_error_are_kept(agent):
    before = agent.store.sums().get("steady", 0)
    assert agent.post({"key": "posted"}).status == 200
    wait_for(lambda: (sums := agent.store.sums()).get("steady", 0) > before and sums.get("posted") == 1)
    assert agent.collector("steady")["failures"] == 0
    assert agent.store.rows("before.the.error")


@pytest.mark.parametrize("name", ["slow", "slow_to_cancel"])
def test_runs_never_overlap_even_past_their_time_limit(agent, name):
    notes = wait_for(lambda: len(found := lines(agent.folder / name)) >= 4 and found)
    assert all(one != other for one, other in pairwise(notes))


@pytest.mark.parametrize("name", ["hangs_in_thread", "swallows_cancellation"])
def test_a_run_that_never_ends_gets_no_second_beside_it(agent, name):
    wait_for(lambda: agent.collector("hangs")["runs"] >= 2)
    assert agent.collector(name)["runs"] == 1


def test_a_secret_in_a_plugins_error_or_rejection_is_blanked(agent):
    status = failing(agent, "leaks")
    assert (status["error"], status["last_rejection"]) == ("OSError: can't fetch /?token=***", "bad answer to ***…")
    assert "hunter2" not in agent.log + agent.get("/v1/status").body.decode()


def test_what_a_plugin_logs_carries_its_name(agent):
    assert wait_for(lambda: agent.log_events("about to fail"))[0]["collector"] == "raises"


def test_an_enormous_error_is_cut_short(agent):
    assert len(failing(agent, "raises_odd_text")["error"]) < 10_000
    assert agent.get("/metrics").status == 200


def test_shutdown_drains_the_listeners_and_leaves_the_stuck_behind(tmp_path):
    agent = faulty_agent(tmp_path)
    try:
        agent.start()
        wait_for(lambda: agent.collector("closes")["runs"] and agent.collector("drains_slowly")["runs"])
        assert agent.stop() == 0, agent.log
    finally:
        agent.kill()
    sums = agent.store.sums()
    assert (sums["drained"], sums["closed"]) == (1, 1)
    errors = {event["collector"]: event["error"] for event in agent.log_events("collector failed")}
    assert errors["hangs_patiently"] == "it did not stop within 3s"
    assert errors["never_stops"] == "listen() had not stopped after 0.5s"


BLOCKING = """
class Innocent(Sampler):
    async def sample(self, out):
        await asyncio.sleep(0.05)

class Pauses(Sampler):
    async def sample(self, out):
        time.sleep(1)
        out.count("paused")

class Spins(Sampler):
    async def sample(self, out):
        while True:
            try:
                time.sleep(0.01)
            except:
                pass

class BlocksOnCue(Sampler):
    cue: Path
    async def sample(self, out):
        if self.cue.exists():
            self.cue.unlink()
            time.sleep(3600)
"""


def test_a_plugin_that_blocks_the_loop_is_named_then_interrupted_and_holds_up_no_shutdown(make_agent, sqlite):
    agent = make_agent(
        sqlite.sink,
        collector("innocent", interval=0.1, timeout=1),
        collector("pauses", interval="1h"),
        collector("spins", interval="1h", timeout=0.3),
        collector("blocks_on_cue", interval=0.1, timeout="1h", cue="cue"),
        plugin_dirs=["plugins"],
    )
    write_plugin(agent.folder, "blocking", BLOCKING)
    agent.start()
    assert "time.sleep(0.01)" in failing(agent, "spins", "it blocked the event loop for more than 0.3s")["traceback"]
    wait_for(lambda: agent.collector("pauses")["blocked_seconds"] and agent.collector("innocent")["runs"] > 2)
    named = {event["collector"]: event["traceback"] for event in agent.log_events("collector blocked the event loop")}
    assert "time.sleep(1)" in named["pauses"]
    assert agent.collector("innocent")["failures"] == 0

    (cue := agent.folder / "cue").touch()
    wait_for(lambda: not cue.exists())
    assert agent.stop() == 0
    assert sqlite.sums()["paused"] == 1


def test_runs_are_on_the_clock_and_ticks_missed_in_a_suspend_are_not_made_up(make_agent, sqlite):
    agent = make_agent(sqlite.sink, collector("ticks", interval=0.125, notes="ticks"), plugin_dirs=["plugins"])
    source = """
        class Ticks(Sampler):
            notes: Path
            async def sample(self, out):
                with self.notes.open("a") as notes:
                    print(time.time(), file=notes)
        """
    write_plugin(agent.folder, "ticks", source)
    agent.start()
    notes = agent.folder / "ticks"
    wait_for(lambda: len(lines(notes)) >= 3)
    agent.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)  # the suspend itself
    before = len(lines(notes))
    agent.process.send_signal(signal.SIGCONT)
    wait_for(lambda: len(lines(notes)) >= before + 5)
    periods = [float(line) // 0.125 for line in lines(notes)]
    assert len(set(periods)) == len(periods)
    assert max(later - earlier for earlier, later in pairwise(periods)) >= 10
    status = agent.collector("ticks")
    assert (status["failures"], status["blocked_seconds"]) == (0, 0)
