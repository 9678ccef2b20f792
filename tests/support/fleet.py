"""Agents that write, roll up and expire on one Galera cluster, while its nodes fail."""

import itertools
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager

from support.agents import SPYSTATS, Agent
from support.chaos import Sender
from support.waiting import wait_for

HOUR, DAY = 3_600, 86_400
FAULTS = ("kill_node", "kill_node_and_agents", "freeze_node", "lose_quorum")

KEPT, FOLDED, EXPIRING, TIMED = "fleet.kept", "fleet.folded", "fleet.expiring", "fleet.timed"
RAW_DAYS, EXPIRY_DAYS = 1, 3
_UPKEEP = f"""
[rollups]
interval = "2s"
settle = "1s"

[[retention]]
keys = ["{FOLDED}", "{TIMED}"]
raw = "{RAW_DAYS}d"

[[retention]]
keys = ["{EXPIRING}"]
raw = "{RAW_DAYS}d"
rollups = "{EXPIRY_DAYS}d"
"""
# In hours, each well clear of a retention limit. Late rows keep landing in hours that are being rolled up or folded.
_AGES = (2, 50, 120, 3, 51, 121)
_SECONDS_PER_AGE = 5


class FleetSender(Sender):
    """All senders use the same keys. `acknowledged` has a sum for each key, hour, label and uuid."""

    def run(self):
        for request in itertools.count():
            if self.stopping:
                return
            now = int(time.time())
            # One age at a time for the whole fleet, so that the other hours get up to date and can be checked.
            at = now - self.random.choice([0, _AGES[now // _SECONDS_PER_AGE % len(_AGES)]]) * HOUR
            events = [self._event(at) for _ in range(self.random.choice([1, 10, 100]))]
            while not self._post(events, f"{self.name} {request}"):
                self.retries += 1
                time.sleep(0.1)
            self.events += len(events)
            for event in events:
                parts = {":sum": event["value"], ":count": 1} if event["kind"] == "observe" else {"": event["value"]}
                for part, value in parts.items():
                    self.acknowledged[event["key"] + part, at // HOUR * HOUR, event["label"], event["uuid"]] += value
            time.sleep(self.random.uniform(0.1, 0.9))

    def _event(self, at):
        key, pick = self.random.choice([KEPT, FOLDED, EXPIRING, TIMED]), self.random.randrange
        series = {"key": key, "kind": "observe" if key == TIMED else "count", "label": f"l{pick(3)}"}
        return {**series, "uuid": f"u{pick(4)}", "value": pick(1, 10**6), "time": at}


class Rival(threading.Thread):
    """Runs `spystats rollup` again and again. Agents take turns at that work; the command doesn't wait for one."""

    def __init__(self, agent):
        super().__init__(daemon=True)
        self.command = [SPYSTATS, "rollup", "-c", agent.config]
        self.outcomes = Counter()
        self.stopping = False

    def run(self):
        while not self.stopping:
            done = subprocess.run(self.command, capture_output=True, text=True)
            self.outcomes["failed" if done.returncode else "finished"] += 1
            self.outcomes.update(["crashed"] if "Traceback" in done.stderr else [])
            time.sleep(1)


class Fleet:
    """Each fault lasts until every agent delivers again, or has failed if none can, and is then lifted."""

    def __init__(self, folder, cluster, size, seed):
        self.cluster, self.random = cluster, random.Random(seed)
        self.database = cluster.nodes[0].new_store().name
        self.agents = []
        for number in range(size):
            url = cluster.url(self.database, first=number)
            sink = f'[[sinks]]\ntype = "mysql"\nurl = "{url}"\nconnection_timeout = "5s"\n'
            self.agents.append(Agent(folder / f"agent{number}", sink, _UPKEEP, server=f"agent{number}"))
        self.senders = [FleetSender(agent, agent.folder.name, seed + n) for n, agent in enumerate(self.agents)]
        self.rivals = [Rival(agent) for agent in self.agents[:2]]

    @contextmanager
    def running(self):
        """On leaving, all that was acknowledged has been delivered and the agents have stopped."""
        threads = [*self.senders, *self.rivals]
        try:
            for agent, sender in zip(self.agents, self.senders, strict=True):
                agent.start(wait=False)
                sender.start()
            for agent in self.agents:
                wait_for(agent._is_ready, 120)
            self.until_all_deliver()
            for rival in self.rivals:
                rival.start()
            yield
            for thread in threads:
                thread.stopping = True
            for thread in threads:
                thread.join()
            self._until_all(lambda sink: sink["state"] == "ok")
            for agent in self.agents:
                assert agent.stop() == 0, agent.log[-3000:]
        finally:
            for thread in threads:
                thread.stopping = True
            for agent in self.agents:
                agent.kill()

    @property
    def acknowledged(self):
        return sum((sender.acknowledged for sender in self.senders), Counter())

    def kill_node(self, agents=()):
        node = self.random.choice(self.cluster.nodes)
        self._until_committing(node)
        node.kill()
        for agent in agents:
            agent.kill()
        for agent in agents:
            agent.start()
        self.until_all_deliver()
        self.cluster.rejoin(node)

    def kill_node_and_agents(self):
        self.kill_node(self.random.sample(self.agents, 2))

    def freeze_node(self):
        """It is silent until the others expel it, and wakes believing that it still belongs."""
        with self._frozen(self.random.sample(self.cluster.nodes, 1)):
            self.until_all_deliver()

    def lose_quorum(self):
        lone, *others = self.random.sample(self.cluster.nodes, 3)
        with self._frozen(others):
            wait_for(lambda: lone.status("wsrep_cluster_status") != "Primary", 120)
            self._until_all(lambda sink: sink["error"])

    def until_all_deliver(self):
        for _ in range(2):  # the first batch may have been stored before the fault
            before = {agent: agent.sink("mysql")["stored_rows"] for agent in self.agents}
            for agent, rows in before.items():
                self._until(agent, lambda sink, rows=rows: sink["state"] == "ok" and sink["stored_rows"] > rows)

    @contextmanager
    def _frozen(self, nodes):
        self._until_committing(nodes[0])
        for node in nodes:
            node.process.send_signal(signal.SIGSTOP)
        yield
        for node in nodes:
            node.process.send_signal(signal.SIGCONT)
        self.cluster.until_whole()

    @staticmethod
    def _until_committing(node):
        """Returns during an agent's COMMIT, unless the node has no agents left."""
        committing = "SELECT 1 FROM information_schema.processlist WHERE user = 'spy' AND info = 'COMMIT'"
        give_up_at = time.monotonic() + 3
        with node.connect() as connection:
            while not connection.query(committing) and time.monotonic() < give_up_at:
                pass

    def _until_all(self, holds):
        for agent in self.agents:
            self._until(agent, holds)

    @staticmethod
    def _until(agent, holds):
        wait_for(lambda: holds(agent.sink("mysql")) or time.sleep(0.2), 180, lambda: agent.log[-3000:])
