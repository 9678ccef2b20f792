"""Numbered events streaming into a real agent and server, while one fault follows another."""

import http.client
import itertools
import random
import resource
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

import pymysql

from support.agents import Agent
from support.proxy import Proxy
from support.waiting import wait_for

FAULTS = (
    "kill_agent",
    "kill_server",
    "swallow_commit_reply",
    "go_silent",
    "turn_read_only",
    "hold_a_lock",
    "fill_the_spool_disk",
    "shrink_max_allowed_packet",
)

# Loaded by the agent's interpreter, to show that the sums do go wrong without receipts.
_WITHOUT_RECEIPTS = """
import spystats.sinks.sql as sql
take = sql._take_receipt
async def ignoring_duplicates(*arguments):
    await take(*arguments)
    return True
sql._take_receipt = ignoring_duplicates
"""


class Sender(threading.Thread):
    """Sends each request, under one idempotency key, until it is acknowledged."""

    def __init__(self, agent, name, seed):
        super().__init__(name=name, daemon=True)
        self.agent, self.random = agent, random.Random(seed)
        self.acknowledged = Counter()
        self.events = self.retries = 0
        self.stopping = False

    def run(self):
        numbers = itertools.count(1)
        while not self.stopping:
            some = list(itertools.islice(numbers, self.random.choice([1, 1, 10, 300])))
            events = [{"key": self.name, "value": number, "label": f"series {number % 500}"} for number in some]
            events.append({"key": f"{self.name}.seen", "kind": "observe", "value": some[0]})
            events.append({"key": f"{self.name}.log", "kind": "record", "value": some[0]})
            while not self._post(events, f"{self.name} {some[0]}"):
                self.retries += 1
                time.sleep(0.03)
            self.events += len(events)
            self.acknowledged.update({self.name: sum(some), f"{self.name}.log": some[0]})
            self.acknowledged.update({f"{self.name}.seen:count": 1, f"{self.name}.seen:sum": some[0]})
            time.sleep(self.random.uniform(0, 0.05))

    def _post(self, events, key):
        try:
            return self.agent.post(events, {"Idempotency-Key": key}).status == 200
        except (OSError, http.client.HTTPException):
            return False


class Chaos:
    """Each fault method lasts until the agent has run into the fault, and then lifts it."""

    def __init__(self, folder, server, seed, *, receipts=True):
        self.random, self.server, self.store = random.Random(seed), server, server.new_store()
        self.proxy = Proxy(server.port)
        self.agent = Agent(folder, self.proxy.sink(self.store, 'connection_timeout = "1s"\n'))
        self.senders = [Sender(self.agent, f"sender{number}", seed + number) for number in range(3)]
        self._environment = {}
        if not receipts:
            (folder / "sitecustomize.py").write_text(_WITHOUT_RECEIPTS)
            self._environment = {"PYTHONPATH": str(folder)}

    def run(self, faults):
        """Returns the sums that were acknowledged and those in the table."""
        with self.proxy:
            try:
                self.agent.start(env=self._environment)
                for sender in self.senders:
                    sender.start()
                for fault in faults:
                    self._until_delivering()
                    getattr(self, fault)()
                for sender in self.senders:
                    sender.stopping = True
                    sender.join(60)
                self._until_delivering(need_rows=False)
                assert self.agent.stop() == 0, self.agent.log
            finally:
                self.agent.kill()
        acknowledged = sum((sender.acknowledged for sender in self.senders), Counter())
        sums = self.store.sums()
        return dict(acknowledged), {key: sums.get(key) for key in acknowledged}

    def kill_agent(self):
        # Half the time at the turn of the second, when windows are sealed and delivered.
        time.sleep(self.random.choice([self.random.random(), 1 - time.time() % 1 + self.random.uniform(0, 0.03)]))
        self.agent.kill()
        self.agent.start(env=self._environment)

    def kill_server(self):
        time.sleep(1 - time.time() % 1 + self.random.uniform(0, 0.05))
        with self._until_the_sink_fails():
            self.server.kill()
        self.server.start()

    def swallow_commit_reply(self):
        before = self.proxy.swallowed
        self.proxy.swallow_commit_replies = 1
        wait_for(lambda: self.proxy.swallowed > before, 60)

    def go_silent(self):
        with self._until_the_sink_fails():
            self.proxy.silence_in_transaction = True
            wait_for(lambda: self.proxy.silent, 60)
        self.proxy.silent = False

    def turn_read_only(self):
        with self._until_the_sink_fails():
            self.server.admin("SET GLOBAL read_only = ON")
        self.server.admin("SET GLOBAL read_only = OFF")

    def hold_a_lock(self):
        with self.server.connect(self.store.name) as rival, self._until_the_sink_fails():
            rival.query("LOCK TABLES spy_stats WRITE")

    def fill_the_spool_disk(self):
        """A limit of zero on file size fails every write, as a full disk does, and needs no root."""
        before = sum(sender.retries for sender in self.senders)
        with no_disk_space(self.agent.process.pid):
            wait_for(lambda: sum(sender.retries for sender in self.senders) > before + 20, 60)

    def shrink_max_allowed_packet(self):
        self.server.admin("SET GLOBAL max_allowed_packet = 16384")
        for (connection,) in self.server.admin("SELECT id FROM information_schema.processlist WHERE user = 'spy'"):
            with suppress(pymysql.OperationalError):  # it has just closed
                self.server.admin(f"KILL {connection}")
        for _ in range(2):
            self._until_delivering()
        self.server.admin("SET GLOBAL max_allowed_packet = 16777216")

    @contextmanager
    def _until_the_sink_fails(self):
        before = self.agent.sink("mysql")["failures"]
        yield
        wait_for(lambda: self.agent.sink("mysql")["failures"] > before, 60, lambda: self.agent.log[-2000:])

    def _until_delivering(self, need_rows=True):
        before = self.agent.sink("mysql")["stored_rows"]

        def delivering():
            sink = self.agent.sink("mysql")
            return sink["state"] == "ok" and (sink["stored_rows"] > before or not need_rows)

        wait_for(delivering, 90, lambda: self.agent.log[-2000:])


@contextmanager
def no_disk_space(pid):
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


def shuffled_faults(count, seed):
    """Every kind equally often."""
    faults = list(itertools.islice(itertools.cycle(FAULTS), count))
    random.Random(seed).shuffle(faults)
    return faults
