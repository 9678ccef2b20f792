"""What the stored-format fixtures hold. `python -m support.formats FOLDER`, in tests/, writes a new set."""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from spystats.client import Client, Count, Thing, Value
from support.agents import Agent, spystats
from support.mysql_server import MysqlServer
from support.ports import free_port
from support.stores import SqliteStore
from support.waiting import wait_for

DAY = 1_767_225_600  # 2026-01-01
RETENTION = '[[retention]]\nkeys = ["expired"]\nraw = "1d"'


class Company(Thing):
    users = Value()
    tickets = Count(step="day")


def events(part):
    """Part 1 is in the database, part 2 in sealed batches and part 3 in the journal."""
    at = {"time": DAY + part * 3600, "world": "村"}
    return [
        {"key": "hits", "value": part, "uuid": "ann", "tags": {"part": part}, **at},
        {"key": "depth", "kind": "gauge", "value": part, "delta": True, **at},
        {"key": "bytes", "kind": "total", "value": 100 * part, **at},
        {"key": "login", "kind": "record", "value": part, **at},
        *({"key": "rtt", "kind": "observe", "value": 10 * part + step, **at} for step in range(10)),
        *({"key": "seen", "kind": "distinct", "value": part + step, **at} for step in range(2)),
        {"key": "expired", "value": part, **at},
    ]


def _send(agent, part):
    assert agent.post(events(part)).status == 200
    with Client(agent.url) as stats:
        acme = Company.using(stats)("acme")
        acme.users.incr(part)
        acme.tickets.incr(part, DAY)
        acme.tag(f"part{part}")
        stats.flush()


def _send_many_series(agent):
    """Enough for the journal to hold them on pages."""
    before = agent.status()["events"]["received"]
    with agent.connect_tcp() as connection:
        connection.sendall("".join(f"wide:2|c|#n:{n}\nslow:5|ms|#n:{n}\n" for n in range(1100)).encode())
    wait_for(lambda: agent.status()["window"]["series"] > 2200)
    assert agent.status()["events"]["received"] == before + 2200


def _fill(folder, store):
    agent = Agent(folder, store.sink + 'name = "main"', RETENTION).start()
    _send(agent, 1)
    assert agent.stop() == 0
    assert spystats("rollup", "-c", agent.config).returncode == 0
    return agent


def _dump(store):
    with store.server.connect(store.name) as connection:
        for table, _ in store.fetch("SHOW FULL TABLES WHERE table_type = 'BASE TABLE'"):
            yield store.fetch(f"SHOW CREATE TABLE {table}")[0][1]
            for row in store.fetch(f"SELECT * FROM {table}"):
                values = (
                    f"X'{value.hex()}'" if isinstance(value, bytes) else connection.escape(value) for value in row
                )
                yield f"INSERT INTO {table} VALUES ({', '.join(values)})"


def _copy_sqlite(source, target):
    with closing(sqlite3.connect(source)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copy(source, target)


def write(target):
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch, MysqlServer() as server:
        mysql, sqlite = server.new_store(), SqliteStore(Path(scratch) / "stats.db")
        _fill(Path(scratch) / "first", mysql)
        (target / "mysql.sql").write_text("".join(f"{statement};\n" for statement in _dump(mysql)))
        agent = _fill(Path(scratch) / "second", sqlite)
        _copy_sqlite(sqlite.path, target / "stats.db")

        # With a window of a day, nothing seals part 3 before the kill.
        agent.configure(
            f'[[sinks]]\ntype = "mysql"\nname = "main"\nurl = "mysql://127.0.0.1:{free_port()}/x"',
            window="1d",
            statsd=True,
        )
        _send(agent.start(), 2)
        assert agent.stop() == 0
        _send(agent.start(), 3)
        _send_many_series(agent)
        agent.kill()
        _copy_sqlite(agent.state_dir / "spool.db", target / "spool.db")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
