"""A damaged spool is set aside and reported, and what can be read is kept."""

import asyncio
import random
import shutil

import pytest

from spystats.delivery.journal import Submission
from spystats.delivery.ledger import Ledger, Limits
from spystats.delivery.pipeline import open_pipeline
from spystats.sdk import Recorder, Sink

BATCHES = 40
PAGE = 4096


class Memory(Sink):
    async def open(self):
        self.labels = []

        async def write(batch):
            self.labels += [row.string_value for row in batch.rows()]

        yield write


def changes(label, rows=150):
    out = Recorder()
    for number in range(rows):
        out.count("hits", label=f"{label} {number}")
    return Submission([out.drain()])


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intact")
    ledger = Ledger(folder, Limits())
    ledger.call(lambda: ledger.configure(Limits(), [Memory(name="memory")]))
    for number in range(BATCHES):
        ledger.commit([changes(number)])
        ledger.seal()
    ledger.commit([changes("open")])
    ledger.close()
    return folder / "spool.db"


def recover(intact, folder, damage):
    """Returns the labels delivered from the damaged copy, and the figures."""
    content = bytearray(intact.read_bytes())
    damage(content)
    (folder / "spool.db").write_bytes(content)
    sink = Memory(name="memory")

    async def run():
        async with open_pipeline(folder, Limits(), [sink]) as pipeline:
            await pipeline.submit(changes("new", rows=1))
            assert await pipeline.finish(60)
            return await pipeline.figures()

    figures = asyncio.run(run())
    assert "new 0" in sink.labels
    assert figures.pending == 0
    assert figures.accepted == figures.stored + figures.dropped.total()
    return sink.labels, figures


def overwrite(start, length):
    def damage(content):
        content[start : start + length] = random.Random(start).randbytes(length)

    return damage


def test_a_wiped_header_loses_nothing(intact, tmp_path):
    labels, figures = recover(intact, tmp_path, overwrite(0, PAGE))
    assert len(set(labels)) == len(labels) == (BATCHES + 1) * 150 + 1
    assert [path.stat().st_size for path in tmp_path.glob("damaged-*spool.db")] == [intact.stat().st_size]
    assert len(figures.damaged_files) == 1


def test_a_flipped_bit_costs_one_batch_and_alters_no_row(intact, tmp_path):
    def flip(content):
        content[content.rindex(b"17 77")] ^= 1

    labels, figures = recover(intact, tmp_path, flip)
    assert {label.split()[0] for label in labels} == {*map(str, range(BATCHES)), "open", "new"} - {"17"}
    assert figures.dropped == {"spool_damaged": 150}


def test_a_truncated_file_keeps_its_first_part(intact, tmp_path):
    def truncate(content):
        del content[len(content) // 2 :]

    labels, figures = recover(intact, tmp_path, truncate)
    assert len(labels) > BATCHES * 150 // 4
    assert figures.damaged_files


@pytest.mark.parametrize("content", [b"not a database" * 1000, b"x"])
def test_a_file_of_something_else_does_not_stop_the_start(intact, tmp_path, content):
    labels, _ = recover(intact, tmp_path, lambda spool: spool.__setitem__(slice(None), content))
    assert labels == ["new 0"]


def test_garbage_on_any_page_never_stops_delivery(intact, tmp_path):
    pages = intact.stat().st_size // PAGE
    kept = []
    for page in [*range(1, 20), *random.Random(1).sample(range(20, pages), 12)]:
        labels, _ = recover(intact, tmp_path, overwrite(page * PAGE, PAGE))
        kept.append(len(set(labels)) / ((BATCHES + 1) * 150 + 1))
        shutil.rmtree(tmp_path)
        tmp_path.mkdir()
    # One page is the root of all batches, without which none can be found.
    assert sorted(kept)[1] > 0.7, kept


def test_the_agent_reports_damage_and_carries_on(make_agent, sqlite):
    agent = make_agent(sqlite.sink)
    agent.state_dir.mkdir()
    (agent.state_dir / "spool.db").write_bytes(b"garbage" * 5000)
    agent.start().post({"key": "after"})
    [aside] = agent.status()["spool"]["damaged_files"]
    assert agent.stop() == 0
    assert agent.log_events("spool damaged; what could be read is kept")[0]["set_aside"] == aside
    assert sqlite.sums() == {"after": 1}
