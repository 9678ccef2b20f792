"""Eight agents on a three-node Galera cluster whose nodes fail: sums must stay exact, and rollups equal their rows."""

import argparse
import asyncio
import itertools
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from spystats.db import open_database, rollup_tables
from spystats.db.dialect import MYSQL
from spystats.db.schema import ensure_schema
from support.agents import spystats
from support.fleet import DAY, EXPIRING, EXPIRY_DAYS, FAULTS, FOLDED, HOUR, KEPT, RAW_DAYS, TIMED, Fleet
from support.galera import Galera

_FIRST_STARTS = 5
_ROWS = """(
    SELECT stat_key, UNIX_TIMESTAMP(stat_time) DIV 3600 * 3600 AS hour, server, string_value, uuid,
        1 AS row_count, numeric_value AS value_sum, numeric_value AS value_min, numeric_value AS value_max
    FROM spy_stats
    UNION ALL
    SELECT stat_key, unix_time DIV 3600 * 3600, server, string_value, uuid, row_count, value_sum, value_min, value_max
    FROM spy_archive
) AS every_row"""
# Percentile rows hold fractions, whose sums depend on the order of adding.
_WHOLE = f"stat_key NOT LIKE '{TIMED}:p%'"
_MEASURES = "SUM(row_count), SUM(value_sum), MIN(value_min), MAX(value_max)"


class Verdict:
    def __init__(self):
        self.compared = Counter()
        self.wrong = 0

    def expect(self, what, found, expected):
        self.compared[what] += len(expected)
        for place in sorted(found.keys() | expected.keys(), key=str):
            if found.get(place) != expected.get(place):
                self.wrong += 1
                if self.wrong <= 20:
                    print(f"WRONG {what} at {place}: {found.get(place)}, expected {expected.get(place)}")


def grouped(cursor, sql, width):
    cursor.execute(sql)
    return {row[:-width]: row[-width:] for row in cursor.fetchall()}


def check_rollups(verdict, node, database, stage):
    """In one snapshot, each hour and day that is not marked stale equals the rows beneath it."""
    with node.connect(database) as connection, connection.cursor() as cursor:
        connection.begin()
        cursor.execute("SELECT horizon FROM spy_upkeep")
        [(horizon,)] = cursor.fetchall()
        for span, step in (("hourly", HOUR), ("daily", DAY)):
            for name, by in (("labels", "server, string_value"), ("uuids", "uuid")):

                def sums(table, column, by=by, step=step):
                    stale = f"SELECT unix_time DIV {step} FROM spy_marks WHERE unix_time < {horizon}"
                    where = f"{_WHOLE} AND {column} < {horizon} AND {column} DIV {step} NOT IN ({stale})"
                    groups = f"stat_key, {column} DIV {step} * {step}, {by}"
                    return grouped(
                        cursor, f"SELECT {groups}, {_MEASURES} FROM {table} WHERE {where} GROUP BY {groups}", 4
                    )

                verdict.expect(f"{span} rollups {stage}", sums(f"spy_{span}_{name}", "unix_time"), sums(_ROWS, "hour"))


def check_sums(verdict, node, database, expected):
    with node.connect(database) as connection, connection.cursor() as cursor:
        summed = f"(stat_key NOT LIKE '{TIMED}%' OR stat_key IN ('{TIMED}:sum', '{TIMED}:count'))"
        sql = (
            f"SELECT stat_key, hour, string_value, uuid, SUM(value_sum) FROM {_ROWS} WHERE {summed} GROUP BY 1, 2, 3, 4"
        )
        verdict.expect("sums", {place: total for place, (total,) in grouped(cursor, sql, 1).items()}, expected)
        old = f"stat_time < NOW() - INTERVAL {RAW_DAYS + 1} DAY"
        cursor.execute(
            f"SELECT stat_key FROM spy_stats WHERE {old} UNION SELECT stat_key FROM spy_sketches WHERE {old}"
        )
        verdict.expect("keys with old raw rows", dict.fromkeys(cursor.fetchall(), True), {(KEPT,): True})
        cursor.execute("SELECT stale_hours FROM spy_rollup_status")
        verdict.expect("stale hours", {"left": cursor.fetchone()[0]}, {"left": 0})


def check_queries(verdict, url, expected):
    for key, agg, stored_as in [(KEPT, "sum", KEPT), (FOLDED, "sum", FOLDED), (TIMED, "count", f"{TIMED}:count")]:
        answer = spystats("query", key, "--db", url, "--since=7d", "--by=label", f"--agg={agg}", "--format=json")
        assert answer.returncode == 0, answer.stderr
        totals = Counter()
        for (name, _, label, _), total in expected.items():
            totals.update({label: total} if name == stored_as else {})
        verdict.expect("query answers", {row["label"]: row["value"] for row in json.loads(answer.stdout)}, totals)


async def check_reads_see_other_nodes(verdict, cluster):
    database = cluster.nodes[0].new_store().name
    async with open_database(cluster.url(database, 0)) as one, open_database(cluster.url(database, 1)) as other:
        await one.execute("CREATE TABLE turns (turn INT, n INT, PRIMARY KEY (turn, n))")
        for turn in range(20):
            # Enough rows that the other node needs a moment to apply them.
            await one.execute("INSERT INTO turns SELECT %s, seq FROM seq_1_to_5000", [turn])
            async with other.snapshot() if turn % 2 else other.session() as session:
                [(seen,)] = await session.fetch("SELECT MAX(turn) FROM turns")
            verdict.expect("reads of another node's write", {turn: seen}, {turn: turn})


async def check_first_starts(verdict, cluster, agents):
    """Tables and views are created by all at once, many times over, since a bad interleaving is rare."""

    async def start(url):
        await asyncio.sleep(random.uniform(0, 0.2))
        async with asyncio.timeout(120), open_database(url) as database:
            await ensure_schema(database)

    for _ in range(_FIRST_STARTS):
        store = cluster.nodes[0].new_store()
        await asyncio.gather(*(start(cluster.url(store.name, number)) for number in range(agents)))
        cluster.nodes[0].catch_up()
        views = dict(store.fetch("SHOW FULL TABLES WHERE table_type = 'VIEW'"))
        verdict.expect("views after a first start", views, dict.fromkeys(rollup_tables.views(MYSQL), "VIEW"))


def run(fleet, faults, verdict):
    cluster, started = fleet.cluster, time.monotonic()
    with fleet.running():
        for fault in faults:
            getattr(fleet, fault)()
            fleet.until_all_deliver()
            for node in cluster.nodes:
                check_rollups(verdict, node, fleet.database, "under way")
            print(f"{time.monotonic() - started:4.0f}s {fault}", flush=True)
    last = spystats("rollup", "-c", fleet.agents[0].config)
    assert last.returncode == 0, last.stderr
    expired_before = time.time() - EXPIRY_DAYS * DAY
    expected = {
        place: total for place, total in fleet.acknowledged.items() if place[0] != EXPIRING or place[1] > expired_before
    }
    for number, node in enumerate(cluster.nodes):
        node.catch_up()
        check_sums(verdict, node, fleet.database, expected)
        check_rollups(verdict, node, fleet.database, "at the end")
        check_queries(verdict, cluster.url(fleet.database, number), expected)
    asyncio.run(check_reads_see_other_nodes(verdict, cluster))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=8)
    parser.add_argument("--faults", type=int, default=8)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where to leave the agents' logs and spools")
    arguments = parser.parse_args()
    faults = list(itertools.islice(itertools.cycle(FAULTS), arguments.faults))
    print(f"Seed {arguments.seed}", flush=True)
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as folder, Galera() as cluster:
        asyncio.run(check_first_starts(verdict, cluster, arguments.agents))
        fleet = Fleet(arguments.keep or Path(folder), cluster, arguments.agents, arguments.seed)
        run(fleet, faults, verdict)
        logged = Counter(event["event"] for agent in fleet.agents for event in agent.log_events())
    print(f"The agents logged: {dict(logged)}")
    commands = sum((rival.outcomes for rival in fleet.rivals), Counter())
    print(f"`spystats rollup` beside them: {dict(commands)}")
    verdict.expect("crashes", {"rollup": commands["crashed"]}, {"rollup": 0})
    for what, count in verdict.compared.items():
        print(f"{count:8,} {what}")
    events = sum(sender.events for sender in fleet.senders)
    outcome = f"{verdict.wrong:,} WRONG" if verdict.wrong else "exact"
    print(f"{outcome}: {events:,} events from {arguments.agents} agents through {len(faults)} faults")
    return verdict.wrong > 0


if __name__ == "__main__":
    sys.exit(main())
