"""SIGHUP."""

import socket
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

from support.plugins import collector, lines, sink, write_plugin
from support.ports import free_port
from support.waiting import wait_for

PLUGINS = {"plugin_dirs": ["plugins"]}


@contextmanager
def streaming(agent):
    """Sends by UDP, one TCP connection and HTTP until the block ends. Yields how many of each."""
    sent, done = Counter(), threading.Event()

    def keep_sending(way, send):
        while not done.is_set():
            send()
            sent[way] += 1
            time.sleep(0.002)

    def by_tcp():
        # In two parts, so that a reload can fall in the middle of a line.
        connection.sendall(b"tc")
        time.sleep(0.001)
        connection.sendall(b"p:1|c\n")

    def by_http():
        assert agent.post({"key": "http"}).status == 200

    with agent.connect_tcp() as connection, ThreadPoolExecutor() as threads:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        ways = {"udp": lambda: agent.send_udp("udp:1|c"), "tcp": by_tcp, "http": by_http}
        senders = [threads.submit(keep_sending, way, send) for way, send in ways.items()]
        try:
            yield sent
        finally:
            done.set()
        for sender in senders:
            sender.result()


def test_no_event_is_lost_or_repeated_whatever_a_reload_changes(make_agent, store):
    agent = make_agent(store.sink, statsd=True, **PLUGINS)
    write_plugin(agent.folder, "slow", "class Slow(Sampler):\n  def sample(self, out): time.sleep(1)")
    address = f"127.0.0.1:{agent.statsd_port}"
    renamed_sink = store.sink + 'name = "main"\nwrite_timeout = "1m"\n'
    apart = [collector("statsd", name="datagrams", udp=address), collector("statsd", name="streams", tcp=address)]
    changes = [
        ([store.sink], {"statsd": True}),
        ([store.sink, collector("slow", interval=0.1)], {"statsd": {"world": "eu"}}),
        ([store.sink, collector("slow", interval=0.2)], {"statsd": {"world": "eu"}, "window": "1h"}),
        ([renamed_sink], {"statsd": {"world": "eu"}, "window": "2s"}),
        ([renamed_sink, sink("jsonl", path="rows.jsonl")], {"statsd": {"world": "eu", "name": "in"}, "window": "2s"}),
        ([store.sink, *apart], {"server": "moved"}),
        ([store.sink], {"statsd": {"name": "together"}}),
    ]
    agent.start()
    with streaming(agent) as sent:
        for tables, settings in changes:
            before = sent.copy()
            wait_for(lambda before=before: all(sent[way] > before[way] + 10 for way in ("udp", "tcp", "http")))
            agent.configure(*tables, **settings, **PLUGINS)
            assert agent.reload()["event"] == "reloaded"
    events = wait_for(lambda: (now := agent.status()["events"])["received"] >= sent.total() and now)
    assert (events["received"], events["rejected"], events["dropped"]) == (sent.total(), 0, 0)
    assert agent.stop() == 0
    assert store.sums() == sent
    assert not agent.log_events("collector failed")
    assert {row["world"] for row in store.rows("udp")} == {None, "eu"}
    assert {row["server"] for row in store.rows("http")} == {"test", "moved"}


def test_a_listener_moves_to_another_address_and_frees_the_old(start_agent, sqlite):
    agent = start_agent(sqlite.sink, statsd=True)
    old_port, agent.statsd_port = agent.statsd_port, free_port()
    agent.configure(sqlite.sink, statsd=True)
    agent.reload()
    agent.send_udp("moved:1|c")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", old_port))
    agent.stop()
    assert sqlite.sums() == {"moved": 1}


COUNTS = """
from helper import KEY

class Counts(Sampler):
    def __init__(self):
        with (Path(__file__).parent / "starts").open("a") as starts:
            print(self.name, file=starts)

    def sample(self, out):
        out.count(f"{KEY}.first")
"""


def test_new_and_edited_files_are_picked_up_and_bad_ones_leave_the_old_running(make_agent, sqlite):
    agent = make_agent(sqlite.sink, **PLUGINS).start()
    tables = [sqlite.sink, collector("counts", interval=0.1)]
    starts = agent.folder / "plugins" / "starts"

    def reload_and_expect(key):
        assert agent.reload()["event"] == "reloaded"
        wait_for(lambda: key in sqlite.sums())

    plugin = write_plugin(agent.folder, "counts", COUNTS)
    write_plugin(agent.folder, "helper", "KEY = 'a'")
    agent.configure(*tables, **PLUGINS)
    reload_and_expect("a.first")

    write_plugin(agent.folder, "other", "class Other(Sampler):\n  def sample(self, out): out.count('other')")
    agent.configure(*tables, collector("other"), **PLUGINS)
    reload_and_expect("other")
    assert lines(starts) == ["counts"], "an unchanged plugin was started again"

    write_plugin(agent.folder, "helper", "KEY = 'b'")
    reload_and_expect("b.first")
    plugin.write_text(plugin.read_text().replace("first", "again"))
    reload_and_expect("b.again")

    good_plugin, good_config = plugin.read_text(), agent.config.read_text()
    for path, text, cause in [
        (plugin, good_plugin + "oops(", "counts.py"),
        (agent.config, good_config + "oops(", "not valid TOML"),
        (agent.config, good_config + "intervall = 1", 'did you mean "interval"?'),
        (agent.config, good_config.replace(str(agent.port), str(free_port())), "needs a restart"),
    ]:
        path.write_text(text)
        outcome = agent.reload()
        assert (outcome["event"], cause in outcome["error"]) == ("reload refused; the old config stays", True), outcome
        plugin.write_text(good_plugin)
    runs = agent.collector("counts")["runs"]
    wait_for(lambda: agent.collector("counts")["runs"] > runs)
    assert (agent.collector("counts")["failures"], len(lines(starts))) == (0, 3)


def test_a_half_written_file_leaves_the_old_config_running(make_agent, sqlite):
    agent = make_agent(sqlite.sink, '[dimensions]\nuuid = ["player"]', collector("system", interval=100), statsd=True)
    whole = agent.config.read_text()
    agent.start()

    def refusal():
        return agent.reload().get("error", "none")

    for text, cause in [
        ("", "is empty"),
        ("# My agent\n", "is empty"),
        (whole.partition("[[collectors]]")[0], 'ends before its "collectors"'),
        (whole.partition("[[sinks]]")[0].replace('"1s"', '"2s"'), 'ends before its "sinks"'),
        (whole.partition("[dimensions]")[0], 'ends before its "dimensions"'),
        (whole[:-2], "middle of a line"),
    ]:
        agent.config.write_text(text)
        assert cause in refusal()
    with agent.config.open("w") as slow_writer:
        print(whole.rpartition("[[collectors]]")[0], file=slow_writer, flush=True)
        assert "still being written" in refusal()
    agent.send_udp("kept:1|c|#player:ann")
    assert [found["name"] for found in agent.status()["collectors"]] == ["statsd", "system"]

    agent.config.write_text("collectors = []\n" + whole.partition("[[collectors]]")[0] + sqlite.sink + "[dimensions]")
    assert (refusal(), agent.status()["collectors"]) == ("none", [])
    agent.stop()
    assert [row["uuid"] for row in sqlite.rows("kept")] == ["ann"]


def test_an_emptied_token_file_does_not_open_the_api(make_agent, sqlite):
    agent = make_agent(sqlite.sink, http={"token_file": "token"})
    (agent.folder / "token").write_text("hush-hush")
    agent.start()
    (agent.folder / "token").write_text("")
    assert "token" in agent.reload()["error"]
    assert agent.get("/v1/status").status == 401
    agent.configure(sqlite.sink, http={"token": ""})
    agent.reload()
    assert agent.get("/v1/status").status == 200


def test_a_successor_waits_for_the_run_under_way_and_keeps_its_state_under_a_new_name(make_agent, sqlite):
    source = """
        class Numbers(Sampler):
            notes: Path
            gate: Path
            def sample(self, out):
                number = out.state["number"] = out.state.get("number", 0) + 1
                with self.notes.open("a", buffering=1) as notes:
                    print("begin", file=notes)
                    while not self.gate.exists():
                        time.sleep(0.01)
                    print("end", file=notes)
                out.record("number", number)
        """
    settings = {"interval": 0.1, "timeout": 120, "notes": "notes", "gate": "gate"}
    agent = make_agent(sqlite.sink, collector("numbers", **settings), **PLUGINS)
    write_plugin(agent.folder, "numbers", source)
    notes = agent.folder / "notes"
    agent.start()
    wait_for(lambda: lines(notes))
    agent.configure(sqlite.sink, collector("numbers", name="renamed", **settings), **PLUGINS)
    assert agent.reload()["event"] == "reloaded"
    (agent.folder / "gate").touch()
    wait_for(lambda: len(lines(notes)) >= 6)
    agent.stop()
    before = len(lines(notes))
    agent.start()
    wait_for(lambda: len(lines(notes)) > before)
    agent.stop()
    assert all(one != other for one, other in pairwise(lines(notes)))
    assert sorted(row["numeric_value"] for row in sqlite.rows("number")) == list(range(1, len(lines(notes)) // 2 + 1))


def test_a_removed_listener_leaves_no_task_behind_and_a_hung_sampler_can_be_replaced(make_agent, sqlite):
    source = """
        class Forgetful(Listener):
            async def listen(self, out):
                async def pump():
                    try:
                        await asyncio.sleep(3600)
                    finally:
                        (Path(__file__).parent / "ended").touch()
                self.task = asyncio.create_task(pump())
                yield

        class Stuck(Sampler):
            def sample(self, out):
                time.sleep(3600)
                out.count("unstuck")
        """
    agent = make_agent(sqlite.sink, collector("forgetful"), collector("stuck", timeout=0.2), **PLUGINS)
    write_plugin(agent.folder, "both", source)
    agent.start()
    wait_for(lambda: agent.collector("stuck")["failures"])
    write_plugin(agent.folder, "both", source.replace("time.sleep(3600)", "pass"))
    agent.configure(sqlite.sink, collector("stuck"), **PLUGINS)
    agent.reload()
    wait_for(lambda: "unstuck" in sqlite.sums() and (agent.folder / "plugins" / "ended").exists())
    assert [(found["name"], found["state"]) for found in agent.status()["collectors"]] == [("stuck", "ok")]
