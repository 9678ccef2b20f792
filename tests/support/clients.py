"""Clients in each mode, and applications as processes of their own."""

import os
import subprocess
import sys
import textwrap
import uuid

import pytest

from spystats.client import Client
from support.agents import Agent
from support.stores import SqliteStore

MODES = ["sqlite", "mysql", "agent", "queued"]


@pytest.fixture(scope="module")
def shared_agent(tmp_path_factory):
    """Its windows stay open, so only a fresh read gets anything out of it."""
    folder = tmp_path_factory.mktemp("agent")
    store = SqliteStore(folder / "stats.db")
    agent = Agent(folder, store.sink, window="60s")
    agent.store = store
    try:
        yield agent.start()
    finally:
        agent.kill()


@pytest.fixture(scope="module", params=MODES)
def stats(request, tmp_path_factory):
    """One client for a module's tests, which keep apart by `unique` names. Its `store` is where the rows go."""
    folder = tmp_path_factory.mktemp("client")
    if request.param in ("agent", "queued"):
        agent = request.getfixturevalue("shared_agent")
        url, store = agent.url, agent.store
    else:
        store = request.getfixturevalue("mysql_server").new_store() if request.param == "mysql" else None
        store = store or SqliteStore(folder / "stats.db")
        url = store.url
    with Client(url, queue=folder if request.param == "queued" else None, timeout=60) as client:
        client.store = store
        yield client


def unique(name):
    return f"{name}_{uuid.uuid4().hex[:8]}"


def start_application(source, **env):
    """`stats` is a client that the environment configures."""
    source = "import os, sys\nfrom spystats.client import *\nstats = Client()\n" + textwrap.dedent(source)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = {**os.environ, **{name: str(value) for name, value in env.items()}}
    return subprocess.Popen([sys.executable, "-c", source], env=environment, text=True, **pipes)


def run_application(source, status=0, **env):
    """What it wrote to standard output and error."""
    with start_application(source, **env) as process:
        try:
            out, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == status, errors
    return out, errors
