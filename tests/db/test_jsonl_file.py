"""The `jsonl` sink keeps every whole row that is in its file."""

import fcntl
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from spystats.sdk.testing import Bench, write
from spystats.sinks.jsonl import Jsonl
from support.waiting import wait_for


def append(path, key):
    bench = Bench()
    bench.out.count(key)
    write(Jsonl(path=path), bench.batches())


def keys(path):
    return [json.loads(line)["stat_key"] for line in path.read_text().splitlines()]


def test_a_last_row_that_only_lacks_its_line_end_stays(tmp_path):
    path = tmp_path / "rows.jsonl"
    append(path, "first")
    path.write_text(path.read_text().rstrip())
    append(path, "second")
    assert keys(path) == ["first", "second"]


def test_a_row_that_another_agent_is_still_writing_stays(tmp_path):
    path = tmp_path / "rows.jsonl"
    with ThreadPoolExecutor() as pool, path.open("ab", buffering=0) as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        other.write(b'{"stat_time":"2024-05-01T10:00:00Z",')
        ours = pool.submit(append, path, "ours")
        wait_for(lambda: ours.done() or re.search(f"->.*:{path.stat().st_ino} ", Path("/proc/locks").read_text()))
        other.write(b'"stat_key":"theirs"}\n')
    ours.result()
    assert keys(path) == ["theirs", "ours"]
