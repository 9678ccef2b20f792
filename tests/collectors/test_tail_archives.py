"""Each line counts once, also if it is compressed before it is read."""

import gzip
import random
import sys

import pytest
from structlog.testing import capture_logs

from spystats.collectors.tail import archive
from support.log_folders import logrotate, lost, pack, tick
from support.programs import program


@pytest.mark.parametrize("method", ["create", "copytruncate", "nocreate", "create\ndelaycompress"])
@pytest.mark.parametrize(("lines_before", "rotations"), [(0, 1), (3, 1), (0, 3), (300, 3)])
def test_lines_compressed_while_the_agent_is_down_count_once(logs, method, lines_before, rotations):
    logs.append("line history\n")
    logrotate(logs, method)
    logs.write(0)
    logs.start(rotate_wait="10ms")
    logs.write(lines_before)
    logs.check()
    for _ in range(2):
        logs.stop()
        tick(logs)
        for _ in range(rotations):
            logs.write()
            logrotate(logs, method)
        logs.write(lines_before)
        logs.start(rotate_wait="10ms")
        logs.check()
        assert lost(logs) == 0
        logs.let_go()


def test_generations_with_the_same_heading_are_told_apart(logs):
    logs.start()
    for _ in range(2):
        logs.append("heading\n")
        logs.write()
        logs.check()
        logs.stop()
        for _ in range(2):
            logs.write()
            logrotate(logs, "create")
            logs.append("heading\n")
        logs.start()
        logs.check()


def test_a_generation_with_only_its_heading_does_not_hide_the_next(logs):
    logs.start(rotate_wait="10ms")
    logs.append("heading\n")
    logs.check()
    logrotate(logs, "create")
    logs.append("heading\n")
    logs.write()
    logs.check()
    logs.let_go()
    logs.check()
    logs.stop()
    logs.write()
    logrotate(logs, "create")
    logs.start()
    logs.check()


def test_an_archive_of_what_was_read_is_not_read_though_it_looks_new(logs):
    logs.start(rotate_wait="10ms")
    logs.write()
    logs.check()
    pack(logs)
    logs.tail.wait_until(lambda: logs.tail.intake.figures["files"] == 1 and len(logs.open_files()) == 1)
    for _ in range(2):
        logs.check()
        logs.stop()
        logs.start()
    logs.check()


def test_history_stays_unread_when_it_is_compressed_later(logs):
    history = logs.folder / "app.log.1"
    history.write_text("line history\n")
    logs.write(0)
    logs.start()
    logs.stop()
    tick(logs)
    (logs.folder / "app.log.2.gz").write_bytes(gzip.compress(history.read_bytes()))
    history.unlink()
    logs.write()
    pack(logs)
    logs.start()
    logs.check()


def test_an_archive_is_resumed_in_its_middle_under_a_new_name(started, monkeypatch):
    def read_once(self, max_line):
        return read(self, max_line) if self.place.offset < 100_000 else ([], False)

    read = archive.Archive.read
    started.stop()
    started.write()
    started.append("padding padding\n" * 150_000)
    started.write()
    started.append(started.lines(1).strip())
    logrotate(started, "create")
    with monkeypatch.context() as patch:
        patch.setattr(archive.Archive, "read", read_once)
        started.start()
        started.tail.wait_until(lambda: started.tail.intake.figures.get("lines_read"))
        started.stop()
    assert started.seen != started.written
    started.write()
    logrotate(started, "create")
    started.start()
    started.check()
    assert lost(started) == 0


def test_compressed_backups_are_not_read(started):
    started.stop()
    for name in ("app.log.7.gz", "app.log.8.gz"):
        tick(started)
        started.write()
        (started.folder / name).write_bytes(gzip.compress(started.log.read_bytes()))
        tick(started)
        started.write()
        if name == "app.log.7.gz":
            pack(started)
    started.start()
    started.check()


@pytest.mark.parametrize("written", [0, 5, 60, -4])
def test_a_half_written_archive_is_waited_for_even_across_a_restart(started, written):
    before = started.seen.copy()
    started.stop()
    started.write(20)
    packed = pack(started, damage=lambda packed: packed[:written])
    started.start()
    assert started.settle() == before
    started.stop()
    started.start()
    started.append(packed[written:], started.folder / "app.log.1.gz")
    started.check()
    assert lost(started) == 0


@pytest.mark.parametrize("damage", [lambda packed: packed[:-20], lambda packed: packed.replace(b"n5", b"xx")])
def test_a_damaged_archive_is_reported_and_costs_only_itself(started, damage):
    started.stop()
    started.append("line n5_never_counted\n" * 3)
    pack(started, "app.log.2.gz", damage)
    started.write()
    pack(started)
    with capture_logs() as logged:
        started.start(rotate_wait="10ms")
        started.tail.wait_until(lambda: lost(started))
        started.check()
    assert [(event["file"], event["cause"]) for event in logged] == [
        (f"{started.log}.2.gz", "the archive is corrupt or cut short")
    ]


@pytest.mark.parametrize("fate", ["lz4", "lz4 when empty", "deleted"])
def test_a_log_that_nothing_continues_is_reported_once(logs, fate, monkeypatch):
    logs.write(0)
    logs.start()
    logs.write(0 if fate == "lz4 when empty" else 3)
    logs.check()
    logs.stop()
    tick(logs)
    logs.append("line missed\n")
    if fate == "deleted":
        logs.log.write_text("")
    else:
        monkeypatch.setitem(sys.modules, "lz4.frame", None)  # in case it is installed
        logrotate(logs, "create", f"compresscmd {program('lz4', 'lz4')}", "compressext .lz4")
    named = str(logs.log) if fate == "deleted" else f"{logs.log}.1.lz4"
    for losses in (1, 0):
        with capture_logs() as logged:
            logs.start()
            logs.check()
        assert [(event["event"], event["file"]) for event in logged] == [("lines may be lost", named)] * losses
        assert lost(logs) == losses
        logs.stop()


@pytest.mark.parametrize("seed", [*range(6), 35, 39])
def test_any_run_of_compressing_rotations_and_restarts_counts_each_line_once(logs, seed):
    dice = random.Random(seed)
    logs.write(0)
    logs.start(dice.choice(["app.log", "app.log*"]), rotate_wait="10ms")
    down = False
    for _ in range(40):
        action = dice.choice(["write", "write", "create", "copytruncate", "restart"])
        if action == "write":
            tick(logs)
            logs.write(dice.choice([1, 2, 200]))
        elif action == "restart":
            logs.start(rotate_wait=dice.choice(["10ms", "1m"])) if down else logs.stop()
            down = not down
        else:
            if not down:
                logs.check()
            logrotate(logs, action, "delaycompress" if seed % 2 else "")
    if down:
        logs.start()
    logs.check()
