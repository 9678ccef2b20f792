"""Each pool setting, as the server sees it."""

import asyncio
import socket
import time

import pytest

from spystats.db import DatabaseError, Failure, open_database
from support.proxy import Proxy
from support.waiting import wait_for


def connections(store):
    listed = "SELECT id FROM information_schema.processlist WHERE db = %s AND user = 'spy'"
    return {number for (number,) in store.server.admin(listed, [store.name])}


def with_pool(url, test):
    async def run():
        async with open_database(url) as database:
            return await test(database)

    return asyncio.run(run())


async def connection_id(database):
    [(number,)] = await database.fetch("SELECT CONNECTION_ID()")
    return number


def test_pool_size_is_the_most_connections_and_a_backlog_uses_them_all(start_agent, mysql):
    agent = start_agent(mysql.sink + 'pool_size = 3\nconnection_timeout = "60s"')
    wait_for(lambda: agent.post({"key": "first"}) and mysql.sums())
    with mysql.server.connect(mysql.name) as rival:
        rival.query("LOCK TABLES spy_stats WRITE")
        agent.post([{"key": "hits", "label": number} for number in range(30_000)])
        waiting = "SELECT id FROM information_schema.processlist WHERE db = %s AND info LIKE 'INSERT INTO spy_stats%%'"
        wait_for(lambda: len(mysql.server.admin(waiting, [mysql.name])) >= 2 and len(connections(mysql)) == 3)
        used = connections(mysql)
    wait_for(lambda: mysql.sums().get("hits") == 30_000)
    assert connections(mysql) == used


def test_idle_timeout_closes_an_unused_connection(mysql):
    async def test(database):
        first = await connection_id(database)
        idle_from = time.monotonic()
        await asyncio.to_thread(wait_for, lambda: not connections(mysql))
        assert time.monotonic() - idle_from > 0.4
        assert await connection_id(database) != first

    with_pool(f"{mysql.url}?idle_timeout=0.5", test)


def test_max_lifetime_renews_a_busy_connection_but_never_mid_statement(mysql):
    async def test(database):
        born = time.monotonic()
        first = await connection_id(database)
        while await connection_id(database) == first:
            assert time.monotonic() - born < 30
        assert time.monotonic() - born >= 0.5
        assert await database.fetch("SELECT SLEEP(0.8)") == ((0,),)
        await asyncio.to_thread(wait_for, lambda: not connections(mysql))

    with_pool(f"{mysql.url}?max_lifetime=0.5", test)


def test_connection_timeout_bounds_a_statement_and_drops_its_connection(mysql):
    async def test(database):
        first = await connection_id(database)
        with pytest.raises(DatabaseError, match="gave no answer within 1s"):
            await database.fetch("SELECT SLEEP(3)")
        assert await connection_id(database) != first
        await asyncio.to_thread(wait_for, lambda: first not in connections(mysql))

    with_pool(f"{mysql.url}?connection_timeout=1&pool_size=1", test)


def test_connection_timeout_bounds_the_handshake():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(DatabaseError, match="gave no answer within"):
        with_pool(f"mysql://spy@127.0.0.1:{mute.getsockname()[1]}/x?connection_timeout=0.2", connection_id)


def test_connection_timeout_bounds_the_wait_for_a_connection(mysql):
    async def test(database):
        async with database.session():
            with pytest.raises(DatabaseError, match="all 1 connections"):
                await connection_id(database)

    with_pool(f"{mysql.url}?connection_timeout=1&pool_size=1", test)


def test_a_cancelled_or_killed_connection_never_starves_or_fails_the_next_caller(mysql):
    async def test(database):
        stuck = asyncio.create_task(database.fetch("SELECT SLEEP(2)"))
        waiter = asyncio.create_task(connection_id(database))
        await asyncio.to_thread(wait_for, lambda: connections(mysql))
        stuck.cancel()
        killed = await waiter
        mysql.server.admin(f"KILL {killed}")
        await asyncio.to_thread(wait_for, lambda: killed not in connections(mysql))
        assert await connection_id(database) != killed

    with_pool(f"{mysql.url}?pool_size=1", test)


def test_the_server_lets_go_of_a_transaction_that_the_network_swallowed(start_agent, mysql):
    with Proxy(mysql.server.port) as proxy:
        agent = start_agent(proxy.sink(mysql, 'connection_timeout = "1s"'))
        proxy.silence_in_transaction = True
        agent.post({"key": "hits"})
        wait_for(lambda: proxy.silent)
        proxy.silent = False
        wait_for(lambda: mysql.sums() == {"hits": 1})


def test_parameters_stay_data_and_a_failed_transaction_leaves_nothing(store):
    texts = ["'; DROP TABLE t; --", "back\\slash\\", "nul\0byte", "100%s", '"quoted"', "村🏠"]
    if store.dialect == "sqlite":
        store.fetch("VACUUM")

    async def test(database):
        charset = " CHARACTER SET utf8mb4" if store.dialect == "mysql" else ""
        await database.execute(f"CREATE TABLE t (n INT, text TEXT{charset}, raw BLOB)")
        async with database.transaction() as session:
            await session.insert("t", ["n", "text", "raw"], [(n, text, text.encode()) for n, text in enumerate(texts)])
        with pytest.raises(ZeroDivisionError):
            await database.transact(lambda session: _then_fail(session.execute("DELETE FROM t")))
        with pytest.raises(DatabaseError):
            await database.execute("SELECT 1; DELETE FROM t")
        with pytest.raises(DatabaseError):
            async with database.snapshot() as session:
                await session.execute("DELETE FROM t")
        for text in texts:
            assert list(await database.fetch("SELECT text, raw FROM t WHERE text = %s", [text])) == [
                (text, text.encode())
            ]

    with_pool(store.url, test)


async def _then_fail(statement):
    await statement
    raise ZeroDivisionError


def test_a_deadlock_is_retried(mysql):
    mysql.fetch("CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    mysql.fetch("INSERT INTO t VALUES (1, 0), (2, 0)")

    async def test(database):
        both_hold_one, tries = asyncio.Barrier(2), []

        async def add(session, first, second):
            tries.append(first)
            await session.execute("UPDATE t SET n = n + 1 WHERE id = %s", [first])
            if tries.count(first) == 1:
                await both_hold_one.wait()
            await session.execute("UPDATE t SET n = n + 1 WHERE id = %s", [second])

        await asyncio.gather(database.transact(lambda s: add(s, 1, 2)), database.transact(lambda s: add(s, 2, 1)))
        return len(tries)

    assert with_pool(mysql.url, test) == 3
    assert mysql.fetch("SELECT n FROM t") == [(2,), (2,)]


def test_a_missing_table_is_told_from_other_errors(store):
    if store.dialect == "sqlite":
        store.fetch("VACUUM")
    with pytest.raises(DatabaseError) as raised:
        with_pool(store.url, lambda database: database.fetch("SELECT * FROM absent"))
    assert raised.value.failure is Failure.MISSING_TABLE
