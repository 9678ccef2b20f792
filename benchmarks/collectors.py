"""CPU per line of `tail` and `prometheus` as their input grows, beside the least that a script would do.

Ours includes reading, checking, aggregating and the open windows; the peers only parse and add up.
"""

import asyncio
import json
import random
import re
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.report import print_heading, print_row, ratios, spread
from benchmarks.targets import Target, score
from spystats.collectors.prometheus import Prometheus
from spystats.collectors.tail import Tail
from support.collecting import Running
from support.web_servers import Site

LOG_LINES = (50_000, 200_000, 800_000)
SERIES = (10_000, 40_000, 160_000)
LINES_PER_SECOND = 100
RUNS = 3
METRICS = [{"key": "requests", "by": ["method", "status"]}, {"key": "bytes", "value": "bytes", "by": ["status"]}]
ACCESS_LINE = re.compile(
    r'\S+ \S+ \S+ \[(?P<time>[^\]]+)\] "(?P<method>\S+) \S+ [^"]*" (?P<status>\d+) (?P<bytes>\d+)',
)
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0 Safari/537.36"


def write_log(path, format_, lines):
    dice = random.Random(1)
    with path.open("w") as file:
        for number in range(lines):
            if number % LINES_PER_SECOND == 0:
                moment = datetime.fromtimestamp(1_780_000_000 + number // LINES_PER_SECOND, UTC)
                at = moment.isoformat() if format_ == "json" else f"{moment:%d/%b/%Y:%H:%M:%S %z}"
            method, status = dice.choice(["GET"] * 4 + ["POST"]), dice.choice([200] * 6 + [304, 404, 500])
            size, page = dice.randrange(50_000), f"/items/{dice.randrange(10_000)}"
            if format_ == "json":
                exact = f"{at[:19]}.{number % LINES_PER_SECOND * 10:03}Z"
                fields = {
                    "time": exact,
                    "method": method,
                    "path": page,
                    "status": status,
                    "bytes": size,
                    "agent": AGENT,
                }
                file.write(json.dumps(fields) + "\n")
            else:
                file.write(
                    f'10.0.0.{number % 250} - - [{at}] "{method} {page} HTTP/1.1" {status} {size} "-" "{AGENT}"\n'
                )


def bare_loop(path, format_):
    """It never parses the time: the text up to the minute stands for the window."""
    cut, minute_length = (json.loads, 16) if format_ == "json" else (ACCESS_LINE.match, 17)
    requests, sent = Counter(), Counter()
    with path.open() as file:
        for line in file:
            fields = cut(line)
            minute, status = fields["time"][:minute_length], fields["status"]
            requests[minute, fields["method"], status] += 1
            sent[minute, status] += int(fields["bytes"])
    return {"requests": (len(requests), requests.total()), "bytes": (len(sent), sent.total())}


def tail(path, format_, lines):
    collector = Tail(files=[str(path)], format=format_, time="time", start="beginning", metrics=METRICS)
    with closing(Running(collector, window=60)) as running:

        async def read():
            while running.intake.figures.get("lines_read") != lines:
                await asyncio.sleep(0.02)

        _, stall = running.run(with_longest_stall(read()))
        rows = running.rows()
    by_key = {key: [row.numeric_value for row in rows if row.stat_key == key] for key in ("requests", "bytes")}
    return {key: (len(values), sum(values)) for key, values in by_key.items()}, stall


def page(series, scrape):
    lines = []
    for family in range(series // 100):
        name, type_ = (f"app_{family}_total", "counter") if family % 2 else (f"app_{family}_bytes", "gauge")
        lines += [f"# HELP {name} Something that is measured.", f"# TYPE {name} {type_}"]
        lines += (f'{name}{{code="{n % 5}00",handler="/api/{n // 5}",method="get"}} {n + scrape}.5' for n in range(100))
    return "\n".join([*lines, ""])


def official_parser(text):
    return sum(len(family.samples) for family in text_string_to_metric_families(text))


async def with_longest_stall(work):
    task, longest = asyncio.ensure_future(work), 0
    while not task.done():
        began = time.perf_counter()
        await asyncio.wait([task], timeout=0.005)
        longest = max(longest, time.perf_counter() - began - 0.005)
    return task.result(), longest


def cpu(work, *arguments):
    began = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - began


def report(what, lines, beside, runs):
    ours, peer, stalls = zip(*runs, strict=True)
    per_line = (spread([seconds / lines * 1e9 for seconds in some]) for some in (ours, peer))
    print_row(what, f"{lines:,}", *per_line, ratios(ours, peer), f"{max(stalls) * 1000:.0f}")
    if lines in (LOG_LINES[-1], SERIES[-1]):
        score(f"CPU per line: {what}, {lines:,} lines", Target(beside, goal=0.5), ours, peer)


def time_tail(folder):
    for format_, beside in (("combined", "a regex loop"), ("json", "a `json.loads` loop")):
        for lines in LOG_LINES:
            write_log(path := folder / "access.log", format_, lines)
            runs = []
            for _ in range(RUNS):
                expected, peer = cpu(bare_loop, path, format_)
                (found, stall), ours = cpu(tail, path, format_, lines)
                assert found == expected, (found, expected)
                runs.append((ours, peer, stall))
            report(f"`tail`, {format_}", lines, beside, runs)


def two_scrapes(series):
    with Site() as site, closing(Running(Prometheus(url=site.url, timeout="2m"))) as running:
        samples, peer = cpu(official_parser, page(series, 0))
        assert samples == series
        for scrape in range(2):
            site.body = page(series, scrape).encode()
            # With the commit at its end, which a large page also makes along the way.
            (_, stall), ours = cpu(running.run, with_longest_stall(running.bench.sample()))
            rows = running.rows()
            assert sum(row.kind == "gauge" for row in rows) == series // 2 + 1
            assert sum(row.numeric_value for row in rows if row.kind == "count") == scrape * series // 2
            yield ours, peer, stall


def time_prometheus():
    for series in SERIES:
        first, later = zip(*(list(two_scrapes(series)) for _ in range(RUNS)), strict=True)
        report("`prometheus`, the first scrape", series, "prometheus_client's parser", first)
        report("`prometheus`, a later scrape", series, "prometheus_client's parser", later)


if __name__ == "__main__":
    columns = ("Input", "Lines", "spystats", "Peer", "Ratio", "The event loop's longest stall, ms")
    print_heading("Collectors: CPU nanoseconds per line", *columns)
    with tempfile.TemporaryDirectory() as scratch:
        time_tail(Path(scratch))
    time_prometheus()
