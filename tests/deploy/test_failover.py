"""Several hosts for one sink."""

import asyncio
import socket
from contextlib import contextmanager

import pytest

from spystats.db import DatabaseError, Failure, open_database
from spystats.sdk import ConfigError
from support.agents import spystats
from support.mysql_server import PASSWORD, MysqlServer
from support.ports import free_port
from support.proxy import Proxy
from support.stores import MysqlStore
from support.waiting import wait_for

_TIMEOUT = "?connection_timeout=2"


@pytest.fixture(scope="module")
def other_server(flavour):
    with MysqlServer(flavour) as server:
        yield server


@pytest.fixture
def replica(other_server, mysql):
    """A read-only server with a database named like `mysql`'s. Here `spy` is an administrator, who may still write."""
    other_server.admin(f"CREATE DATABASE {mysql.name}")
    other_server.admin("GRANT ALL ON *.* TO spy@'%'")
    other_server.admin("SET GLOBAL read_only = ON")
    return MysqlStore(other_server, mysql.name, url(mysql, other_server.port))


def url(store, *ports):
    return f"mysql://spy:{PASSWORD}@{','.join(f'127.0.0.1:{port}' for port in ports)}/{store.name}{_TIMEOUT}"


def sink(store, *ports):
    return f'[[sinks]]\ntype = "mysql"\nurl = "{url(store, *ports)}"\n'


@contextmanager
def silent_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_a_dead_a_silent_and_a_read_only_host_are_passed_over(start_agent, mysql, replica):
    with silent_port() as silent:
        agent = start_agent(sink(mysql, free_port(), silent, replica.server.port, mysql.server.port))
        agent.post({"key": "hits"})
        assert agent.stop() == 0
    assert mysql.sums() == {"hits": 1}
    assert replica.fetch("SHOW TABLES") == []
    assert agent.log_events("sink failed") == []


def test_a_batch_whose_commit_reply_is_lost_counts_once_through_the_next_host(start_agent, mysql):
    with Proxy(mysql.server.port) as first:
        first.swallow_commit_replies = 1_000
        agent = start_agent(sink(mysql, first.port, mysql.server.port))
        agent.post({"key": "hits"})
        wait_for(lambda: agent.sink("mysql")["stored_rows"])
        assert first.swallowed == 1
    assert mysql.sums() == {"hits": 1}


def test_a_host_that_falls_silent_mid_transaction_is_left(start_agent, mysql):
    with Proxy(mysql.server.port) as first:
        first.silence_in_transaction = True
        agent = start_agent(sink(mysql, first.port, mysql.server.port))
        agent.post({"key": "hits"})
        wait_for(lambda: agent.sink("mysql")["stored_rows"], 60)
        assert first.silent
    assert mysql.sums() == {"hits": 1}


def test_writes_wait_for_a_promotion_while_reads_use_the_standby(start_agent, mysql, replica):
    with Proxy(mysql.server.port) as primary:
        agent = start_agent(sink(mysql, primary.port, replica.server.port))
        agent.post({"key": "before"})
        wait_for(lambda: agent.sink("mysql")["stored_rows"])
    agent.post({"key": "during"})
    both = (f"127.0.0.1:{primary.port}: can't connect", f"127.0.0.1:{replica.server.port} is read-only")
    wait_for(lambda: all(part in (agent.sink("mysql")["error"] or "") for part in both), what=lambda: agent.log)

    async def read_and_write():
        async with open_database(url(mysql, primary.port, replica.server.port)) as database:
            assert await database.fetch("SELECT @@port") == ((replica.server.port,),)
            with pytest.raises(DatabaseError) as refusal:
                await database.execute("CREATE TABLE astray (id INT)")
            assert refusal.value.failure is Failure.UNAVAILABLE

    asyncio.run(read_and_write())
    assert replica.fetch("SHOW TABLES") == []
    replica.server.admin("SET GLOBAL read_only = OFF")
    assert agent.stop() == 0
    assert (mysql.sums(), replica.sums()) == ({"before": 1}, {"during": 1})


def test_a_demoted_primary_is_left_and_the_pool_stays_with_its_successor(mysql, replica):
    replica.server.admin("REVOKE ALL ON *.* FROM spy@'%'")
    replica.server.admin(f"GRANT ALL ON {mysql.name}.* TO spy@'%'")
    replica.server.admin("SET GLOBAL read_only = OFF")

    async def run():
        async with open_database(url(mysql, replica.server.port, mysql.server.port)) as database:
            await database.execute("CREATE TABLE first (id INT)")
            replica.server.admin("SET GLOBAL read_only = ON")
            with pytest.raises(DatabaseError, match="read-only"):
                await database.execute("CREATE TABLE second (id INT)")
            replica.server.admin("SET GLOBAL read_only = OFF")
            await database.execute("CREATE TABLE second (id INT)")

    asyncio.run(run())
    assert (replica.fetch("SHOW TABLES"), mysql.fetch("SHOW TABLES")) == ([("first",)], [("second",)])


def test_when_no_host_answers_each_is_named(make_agent, mysql):
    ports = free_port(), free_port()
    error = spystats("check", "--connect", "-c", make_agent(sink(mysql, *ports)).config).stderr
    assert all(f"127.0.0.1:{port}: can't connect" in error for port in ports)
    assert PASSWORD not in error


def test_each_host_has_its_own_port():
    assert open_database("mysql://u@a, [::1]:3307,a/d").location == "mysql://a:3306,[::1]:3307/d"


@pytest.mark.parametrize(
    ("address", "message"),
    [("a,/d", "a comma with no host"), ("a,,b/d", "a comma with no host"), ("a,b/d?socket=s", "lists several")],
)
def test_an_unclear_list_of_hosts_is_refused(address, message):
    with pytest.raises(ConfigError, match=message):
        open_database(f"mysql://u@{address}")
