"""Importing, exiting, forking and dying."""

import signal
import sqlite3
from contextlib import closing

import pytest

from spystats.client import Client, Thing, Value
from support.clients import run_application, start_application, unique
from support.waiting import wait_for


@pytest.fixture(params=["sqlite", "mysql", "agent", "queued", "queued_direct"])
def mode(request, tmp_path):
    """The environment that chooses a mode, and a way to read a key's sum."""
    if request.param in ("agent", "queued"):
        url = request.getfixturevalue("shared_agent").url
    else:
        url = request.getfixturevalue(request.param.replace("queued_direct", "sqlite")).url
    queue = tmp_path / "queue" if "queued" in request.param else ""
    with Client(url.replace("127.0.0.1", "localhost"), timeout=60) as reader:
        yield {"SPYSTATS_URL": url.replace("127.0.0.1", "localhost"), "SPYSTATS_QUEUE": queue}, reader


def test_importing_and_using_the_client_loads_nothing_heavy(shared_agent):
    source = """
        stats.count("light")
        stats.query("light")
        print(*{"aiohttp", "numpy", "aiomysql", "asyncio", "structlog"} & set(sys.modules))
    """
    assert run_application(source, SPYSTATS_URL=shared_agent.url) == ("\n", "")


def test_all_is_sent_at_exit_and_nothing_is_printed(mode):
    (env, reader), key = mode, unique("exit")
    source = f"""
        import atexit, threading

        def after_the_main_thread():
            threading.main_thread().join()
            stats.count("{key}", 10)

        threading.Thread(target=after_the_main_thread).start()
        atexit.register(stats.count, "{key}", 100)
        stats.count("{key}")
    """
    assert run_application(source, **env) == ("", "")
    assert reader.query(key) == [{"value": 111}]


def test_a_first_event_at_exit_is_sent_though_no_thread_can_start(store):
    source = """
        import atexit, threading

        def refuse(self):
            raise RuntimeError("can't create new thread at interpreter shutdown")

        threading.Thread.start = refuse
        atexit.register(stats.count, "late")
    """
    assert run_application(source, SPYSTATS_URL=store.url) == ("", "")
    assert store.sums() == {"late": 1}


def test_forked_children_repeat_nothing_and_lose_nothing(mode):
    (env, reader), key = mode, unique("fork")
    source = f"""
        import multiprocessing, threading

        def count(times):
            for _ in range(times):
                bound.count()

        def keep_busy():
            for _ in range(20):
                count(50)
                stats.flush()

        bound = stats.bind("{key}")
        count(5)
        stats.query("{key}")
        busy = threading.Thread(target=keep_busy)
        busy.start()
        children = []
        for _ in range(3):
            count(5)
            if not (child := os.fork()):
                count(10_000)
                sys.exit()
            children.append(child)
        process = multiprocessing.get_context("fork").Process(target=count, args=[100_000])
        process.start()
        process.join()
        assert not any(os.waitpid(child, 0)[1] for child in children)
        busy.join()
        count(5)
    """
    assert run_application(source, **env, PYTHONWARNINGS="ignore::DeprecationWarning") == ("", "")
    assert reader.query(key) == [{"value": 131_025}]


def test_several_writers_of_one_value_add_up(mode):
    (env, reader), kind = mode, unique("shop")
    source = f"""
        class Shop(Thing, kind="{kind}", client=stats):
            stock = Value()

        for number in range(20):
            Shop(number % 2).stock.incr(3)
            Shop(1 - number % 2).stock.decr()
            stats.distribution("{kind}").incr(number % 2, keep="1h")
            stats.flush(60)
    """
    for writer in [start_application(source, **env) for _ in range(3)]:
        assert writer.communicate(timeout=120) == ("", "")

    class Shop(Thing, kind=kind, client=reader):
        stock = Value()

    assert Shop.stock.all() == {"0": 60, "1": 60}
    assert reader.distribution(kind).get() == {30: 2}


def test_a_queue_outlives_the_application_and_the_agent(make_agent, sqlite, tmp_path):
    agent = make_agent(sqlite.sink)
    env = {"SPYSTATS_URL": agent.url, "SPYSTATS_QUEUE": tmp_path / "queue"}
    for _ in range(2):
        run_application("stats.count('kept', 5); stats.flush(); os.kill(os.getpid(), 9)", -signal.SIGKILL, **env)
    agent.start()
    run_application("", **env)
    agent.kill()
    agent.start()
    wait_for(lambda: sqlite.sums() == {"kept": 10})


def test_a_damaged_batch_or_queue_costs_only_itself(make_agent, sqlite, tmp_path, caplog):
    agent, queue = make_agent(sqlite.sink), tmp_path / "queue"
    with Client(agent.url, queue=queue) as stats:
        for key in ("damaged", "whole"):
            stats.count(key)
            stats.flush()
    with closing(sqlite3.connect(queue / "queue.db")) as db, db:
        db.execute("UPDATE parcels SET body = SUBSTR(body, 1, 20) WHERE number = 1")
    agent.start()
    with Client(agent.url, queue=queue, timeout=60) as stats:
        assert stats.query("*", by="key") == [{"key": "whole", "value": 1}]
        assert stats.intake.dropped == {"refused": 1}

    (queue / "queue.db").write_bytes(b"not a database" * 1000)
    with Client(agent.url, queue=queue, timeout=60) as stats:
        stats.count("whole")
        assert stats.query("whole") == [{"value": 2}]
    assert len(list(queue.glob("queue.db.damaged-*"))) == 1
    assert "damaged file set aside" in caplog.text
