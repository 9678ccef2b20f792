import asyncio
import random

from spystats.db import open_database

PIECES = ["'", "\\", "\0", "\x1f", ",", "),(", "a", "村", "%s", '"']


def test_a_column_of_any_make_up_is_stored_as_it_is(store):
    rng = random.Random(1)

    doubles = [rng.uniform(-1, 1) * 10.0 ** rng.randrange(-30, 30) for _ in range(500)] + [5e-324, 1e100, 0.0, 2.0**63]

    def column(rows, pool):
        return rng.choices(rng.sample(pool, rng.choice([1, 2, len(pool)])), k=rows)

    async def insert():
        expected = []
        async with open_database(store.url, create=True) as database, database.session() as session:
            charset = " CHARACTER SET utf8mb4" if store.dialect == "mysql" else ""
            await session.execute(f"CREATE TABLE t (n INT, a TEXT{charset}, b TEXT{charset}, value DOUBLE)")
            for rows in [1, 2, 3, 3, 5, 40] * 10 + [6000]:
                pieces = rng.sample(PIECES, 4)
                texts = ["".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(30)]
                columns = {
                    "n": range(len(expected), len(expected) + rows),
                    "a": column(rows, texts),
                    "b": column(rows, [None, None, *texts[:3]]),
                    "value": column(rows, [None, 5, 5.0, -0.25, 1e100] if rng.random() < 0.5 else doubles),
                }
                await session.insert_columns("t", columns)
                expected += zip(*columns.values(), strict=True)
        return expected

    expected = asyncio.run(insert())
    assert store.fetch("SELECT * FROM t ORDER BY n") == expected
