"""What a plugin records reaches the database once: from threads, with its state, and with its description."""

import asyncio
import random
from contextlib import suppress

from spystats.sdk import Sampler
from spystats.sdk.testing import Bench
from support.plugins import collector, write_plugin
from support.waiting import wait_for

READERS = """
class Reads(Sampler):
    def sample(self, out):
        first = out.state.get("next", 0)
        for number in range(first, first + 20):
            out.record("sampled", number)
            time.sleep(0.002)
        out.state["next"] = first + 20

class Follows(Listener):
    async def listen(self, out):
        while True:
            with out.together():
                number = out.state.get("next", 0)
                out.record("followed", number)
                await asyncio.sleep(0.001)
                out.state["next"] = number + 1
            await out.commit()
"""


def test_state_and_events_stay_in_step_across_kill_9(make_agent, sqlite):
    agent = make_agent(sqlite.sink, collector("reads", interval=0.05), collector("follows"), plugin_dirs=["plugins"])
    write_plugin(agent.folder, "readers", READERS)
    chance = random.Random(4)
    for _ in range(3):
        agent.start()
        runs = chance.randrange(3, 12)
        wait_for(lambda runs=runs: agent.collector("reads")["runs"] >= runs)
        agent.kill()
    agent.start().stop()
    for key in ("sampled", "followed"):
        numbers = sorted(row["numeric_value"] for row in sqlite.rows(key))
        assert numbers == list(range(len(numbers)))
        assert len(numbers) > 3


def test_a_run_that_is_left_behind_at_shutdown_is_repeated_whole(make_agent, sqlite):
    source = """
        class Halfway(Sampler):
            gate: Path
            def sample(self, out):
                if not out.state.get("done"):
                    out.count("line")
                    self.gate.with_name("begun").touch()
                    while not self.gate.exists():
                        time.sleep(0.01)
                    out.count("line")
                    out.state["done"] = True
        """
    agent = make_agent(sqlite.sink, collector("halfway", gate="gate", timeout=0.2), plugin_dirs=["plugins"])
    write_plugin(agent.folder, "halfway", source)
    agent.start()
    wait_for(lambda: (agent.folder / "begun").exists() and agent.collector("halfway")["failures"])
    assert agent.stop() == 0
    (agent.folder / "gate").touch()
    agent.start()
    wait_for(sqlite.sums)
    agent.stop()
    assert sqlite.sums() == {"line": 2}


def sums_after_a_failed_run_and_a_good_one(sampler):
    bench = Bench(sampler)
    for _ in range(2):
        with suppress(OSError):
            asyncio.run(bench.sample())
    return {row.stat_key: row.numeric_value for row in bench.rows()}


class Flaky(Sampler):
    _failed = False

    def fail_once(self):
        if not self._failed:
            self._failed = True
            raise OSError


def test_a_run_that_fails_before_moving_its_state_on_counts_nothing_twice():
    class AtTheEnd(Flaky):
        def sample(self, out):
            for _ in range(out.state.get("next", 0), 3):
                out.count("line")
                self.fail_once()
            out.state["next"] = 3

    assert sums_after_a_failed_run_and_a_good_one(AtTheEnd()) == {"line": 3}


def test_a_run_that_fails_after_moving_its_state_on_loses_nothing():
    class AsItGoes(Flaky):
        async def sample(self, out):
            for number in range(out.state.get("next", 0), 3):
                out.count("line")
                out.state["next"] = number + 1
                self.fail_once()

    assert sums_after_a_failed_run_and_a_good_one(AsItGoes()) == {"line": 3}


def test_threads_lose_no_event_and_a_key_gets_its_unit_and_description(make_agent, mysql):
    source = """
        class Threads(Listener):
            def listen(self, out):
                out.describe("hits", unit="requests", description="Café's \\"hits\\"; 100%")
                def work(number):
                    for turn in range(10_000):
                        out.count("hits", label=turn % 7)
                        out.observe("size", 2)
                        out.gauge("level", 1, delta=True)
                threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
                for thread in threads:
                    thread.start()
                yield
                for thread in threads:
                    thread.join()
        """
    agent = make_agent(mysql.sink, collector("threads", prefix="web"), plugin_dirs=["plugins"])
    write_plugin(agent.folder, "threads", source)
    agent.start()
    wait_for(lambda: agent.collector("threads")["accepted"] == 120_000, 90)
    assert agent.stop() == 0
    sums = mysql.sums()
    assert (sums["web.hits"], sums["web.size:count"], sums["web.size:sum"]) == (40_000, 40_000, 80_000)
    assert mysql.rows("web.level")[-1]["numeric_value"] == 40_000
    described = mysql.fetch("SELECT kind, unit, description FROM spy_keys WHERE stat_key = 'web.hits'")
    assert list(described) == [("count", "requests", 'Café\'s "hits"; 100%')]
