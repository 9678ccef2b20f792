"""Seeded properties of the parsers, against a plain model."""

import asyncio
import json
import math
import random
from collections import defaultdict

import pytest

from spystats.collectors.statsd.framing import Framing
from spystats.db import open_database
from spystats.sdk import Recorder
from spystats.sdk.batch import batches
from spystats.sdk.encoding import decode, encode
from spystats.sdk.events import record_documents, split_documents
from spystats.sdk.statsd import StatsdReader
from spystats.sdk.tally import Changes
from spystats.sdk.testing import Bench
from spystats.sdk.windows import Windows
from spystats.sinks.sql import open_writer

START = 1_800_000_000


def model(events, window):
    """The rows for (time, type, series, value, weight, is_change) events, by window, key and series."""
    rows, levels, timings = defaultdict(float), defaultdict(float), defaultdict(list)
    for time, type_, series, value, weight, is_change in events:
        at = time // window * window
        if type_ == "c":
            rows[at, "c", series] += value * weight
        elif type_ == "g":
            rows[at, "g", series] = levels[series] = value + is_change * levels[series]
        else:
            timings[at, series] += [value] * weight
    for (at, series), values in timings.items():
        ranks = {f"p{p}": sorted(values)[math.ceil(len(values) * p / 100) - 1] for p in (50, 95, 99)}
        parts = {"count": len(values), "sum": sum(values), "min": min(values), "max": max(values), **ranks}
        rows.update({(at, f"ms:{part}", series): value for part, value in parts.items()})
    return rows


def random_line(rng, time):
    """One line in any of its spellings, and the events that it stands for."""
    type_, series = rng.choice(["c", "c", "g", "ms"]), "s" * rng.choice([1, 2, 3, 9, 130, 300])
    weight = 1 if type_ == "g" else rng.choice([1, 1, 2, 4])
    is_dogstatsd = rng.random() < 0.5
    texts = [rng.choice(["", "", "+", "-"]) + rng.choice(["1", "7", "0", "2.5", "1e2", f"{rng.randrange(10**6) / 8}"])]
    texts += [f"{rng.randrange(99)}.{'0' * rng.choice([1, 30])}" for _ in range(rng.choice([0, 0, 0, 2]))]
    fields = [f"|@{1 / weight}"] * (weight > 1) + [f"|#tag:{series}"] * is_dogstatsd
    rng.shuffle(fields)
    head = type_ if is_dogstatsd else f"{type_}{rng.choice(',;')}tag={series}"
    changes = ("+",) if is_dogstatsd else ("+", "-")
    events = [(time, type_, series, float(text), weight, text.startswith(changes)) for text in texts]
    return f"{head}:{':'.join(texts)}|{type_}{''.join(fields)}".encode(), events


@pytest.mark.parametrize("seed", range(12))
def test_stored_rows_match_the_model_however_events_are_split(seed, store):
    rng = random.Random(seed)
    window, now = rng.choice([1, 10, 60]), [float(START)]
    out, windows = Recorder(window=window, clock=lambda: now[0]), Windows(window)
    reader, events, sealed = StatsdReader(out), [], []
    for _ in range(150):
        now[0] += rng.choice([0, 0, 0.3, 1, 25])
        lines = [random_line(rng, now[0]) for _ in range(rng.choice([1, 3, 40]))]
        events += [event for _, some in lines for event in some]
        reader.feed(rng.choice([b"\n", b"\r\n", b"\r"]).join(line for line, _ in lines) + rng.choice([b"", b"\n"]))
        if rng.random() < 0.3:
            windows.add(decode(encode(out.drain()), Changes))
            cut = windows.cut(keep_at=now[0])
            sealed += batches(cut.sealed)
            windows.reopen(cut.kept)
    windows.add(out.drain() or Changes())
    sealed += batches(windows.cut().sealed)

    async def deliver():
        async for write in open_writer(open_database(store.url, create=True)):
            for batch in sealed:
                await write(batch)

    asyncio.run(deliver())
    rows, expected = store.rows(), model(events, window)
    assert (len(rows), out.intake.rejected) == (len(expected), 0)
    for row in rows:
        at, series = row["stat_time"].timestamp() // window * window, json.loads(row["string_value"])["tag"]
        tolerance = 0.01 if ":p" in row["stat_key"] else 0
        assert row["numeric_value"] == pytest.approx(expected[at, row["stat_key"], series], rel=tolerance, abs=0)


def junk(rng, pieces):
    return b"".join(rng.choice([*pieces, rng.randbytes(rng.randrange(6))]) for _ in range(rng.randrange(14)))


STATSD_PIECES = [
    *b"a : | # @ , ; = c g ms s T 1 -1 1e999 nan 0.5 _e{1,1}: _e{ _sc| |d: |h: |m: |c |g |ms |s |# |@ |T a:1".split(),
    *(b"\0", b"\r", b" ", b"\xff", b"\xed\xa0\x80", b"9" * 500, b"x" * 70_000, b"world:", b"chunk_x:"),
]
JSON_PIECES = [
    *b'{ } [ ] : , " null true 1e999 -1 NaN {"key":"a" ,"value": ,"time": ,"tags": ,"label": ,"weight": "x"'.split(),
    *(b',"kind":"observe"', b',"kind":"distinct"', b'"\\ud800"', b"\xff", b"9" * 5000, b"[" * 5000, b'{"a":' * 3000),
]


@pytest.mark.parametrize("seed", range(8))
def test_arbitrary_bytes_cost_no_good_statsd_line(seed):
    rng, bench = random.Random(seed), Bench()
    reader, framing = StatsdReader(bench.out), Framing(may_be_prefixed=False)
    stream = b"".join(junk(rng, STATSD_PIECES) + b"\ngood:1|c\n" for _ in range(600))
    while stream:
        size = rng.choice([1, 7, 1000, 100_000])
        reader.feed(framing.feed(stream[:size]))
        stream = stream[size:]
    rows = bench.rows(allow_rejected=True)
    assert [row.numeric_value for row in rows if row.stat_key == "good"] == [600]
    assert all(row.numeric_value is None or math.isfinite(row.numeric_value) for row in rows)
    assert bench.out.intake.rejected > 200


@pytest.mark.parametrize("seed", range(8))
def test_arbitrary_bytes_cost_no_good_json_line(seed):
    rng, bench = random.Random(seed), Bench()
    for _ in range(150):
        lines = [b'{"key":"good"}', junk(rng, JSON_PIECES), b'{"key":"a"' + junk(rng, JSON_PIECES) + b"}"]
        rng.shuffle(lines)
        # A body that starts like an array of events is refused whole, so the first line is plain junk.
        record_documents(split_documents(b"\n".join([b"[INFO] started", *lines])), bench.out)
    assert [row.numeric_value for row in bench.rows(allow_rejected=True) if row.stat_key == "good"] == [150]


def test_a_flood_of_shapes_is_counted_exactly_while_old_ones_are_forgotten():
    out = Recorder()
    reader, total = StatsdReader(out), 0
    for first in range(0, 40_000, 2000):
        reader.feed(b"\n".join(b"hot:1|c\ncold:1|c|#id:%01000d" % number for number in range(first, first + 2000)))
        for tally in out.drain().tallies:
            tally.unpage()
            total += sum(tally.counts.values())
    assert total == 80_000


@pytest.mark.parametrize(("setting", "level"), [("auto", (5, -5)), ("change", (5, 5)), ("value", (-5, -5))])
def test_a_setting_forces_one_reading_of_signed_gauges(setting, level):
    bench = Bench()
    StatsdReader(bench.out, signed_gauges=setting).feed(b"a:10|g\na:-5|g\nb:10|g|#x\nb:-5|g|#x")
    assert tuple(row.numeric_value for row in bench.rows()) == level


def test_the_same_names_in_the_same_order_as_other_types_stay_apart():
    bench = Bench()
    filler = [f"filler{number}:1|g" for number in range(1023)]
    twice = [f"n{number}:1|{types[number % 2]}" for types in ("cg", "gc") for number in range(1024)]
    StatsdReader(bench.out).feed("\n".join(filler + twice).encode())
    assert [row.numeric_value for row in bench.rows() if row.kind == "count"] == [1] * 1024


def test_a_member_counts_once_whichever_way_it_comes():
    bench = Bench()
    bench.out.distinct("players", "ann")
    StatsdReader(bench.out).feed(b"players:ann|s\nplayers:ann|s|#\nplayers:b:c|s\nplayers:|s\nplayers:ann|s")
    assert [row.numeric_value for row in bench.rows(allow_rejected=True)] == [2]
    assert (bench.out.intake.accepted, bench.out.intake.last_rejection) == (5, "'players:|s': the member is empty")


def crowd(rng, count, expected):
    """Lines for some of 5,000 series of every type, in two spellings. Adds the rows that they stand for."""
    lines = []
    for number in rng.choices([*range(5000), *[1] * 100], k=count):
        value, rate, name = rng.choice([0, 1, -1, 2.5]), rng.choice([1, 1, 1, 0.5]), f"n{number}"
        type_ = ["c", "ms", "c", "ms", "g", "s"][number % 6]
        lines.append(f"{name}:{value}|{type_}|@{rate}{rng.choice(['|#', '|#', '|#', '|c:1'])}")
        if type_ == "c":
            expected[name] = expected.get(name, 0) + value / rate
        elif type_ == "ms":
            expected[f"{name}:count"] = expected.get(f"{name}:count", 0) + 1 / rate
            expected[f"{name}:sum"] = expected.get(f"{name}:sum", 0) + value / rate
            expected[f"{name}:max"] = max(expected.get(f"{name}:max", value), value)
        else:
            expected[name] = value if type_ == "g" else {*expected.get(name, ()), value}
    return "\n".join(lines).encode()


@pytest.mark.parametrize("seed", range(4))
def test_busy_and_quiet_seconds_of_many_series_give_one_exact_row_each(seed):
    rng, now = random.Random(seed), [float(START)]
    out, windows = Recorder(window=60, clock=lambda: now[0]), Windows(60)
    readers, expected, pages = [StatsdReader(out), StatsdReader(out)], {}, []
    for count in (30, 9000, 3000, 5, 600, 9000, 9000, 200):
        now[0] += 1
        rng.choice(readers).feed(crowd(rng, count, expected))
        changes = decode(encode(out.drain()), Changes)
        pages += [(bool(page.sums), bool(page.values)) for tally in changes.tallies for page in tally.pages.values()]
        windows.add(changes)
        windows.reopen(decode(encode(Changes(windows.cut(keep_at=now[0]).kept)), Changes).tallies)
    assert (True, True) in pages
    early = windows.cut(names=lambda name: name.endswith("7"))
    windows.reopen(early.kept)
    first, rest = (
        [(row.stat_key, row.numeric_value) for batch in batches(sealed) for row in batch.rows()]
        for sealed in (early.sealed, windows.cut().sealed)
    )
    assert {key.partition(":")[0][-1] for key, _ in first} == {"7"}
    assert sorted(row for row in first + rest if not row[0].endswith(("min", "p50", "p95", "p99"))) == sorted(
        (key, len(value) if isinstance(value, set) else value) for key, value in expected.items()
    )
