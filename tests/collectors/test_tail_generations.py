"""Every generation of a log counts once, whatever it holds and is called."""

import gzip
import itertools
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from spystats.collectors.tail import follower
from support.log_folders import PACKERS, logrotate, lost, pack, roll, tick
from support.programs import program
from support.waiting import wait_for


@pytest.fixture(params=["stalled", "down"])
def unwatched(request, logs, monkeypatch):
    """A block in which the agent does not look at the files."""
    scan, turn, waiting = follower.Follower.scan, threading.Lock(), threading.Event()

    def held_scan(self):
        while not turn.acquire(timeout=0.01):
            waiting.set()
        turn.release()
        scan(self)

    @contextmanager
    def stalled():
        waiting.clear()
        with turn:
            logs.tail.wait_until(waiting.is_set)
            tick(logs)
            yield

    @contextmanager
    def down():
        logs.stop()
        tick(logs)
        yield
        logs.start(rotate_wait="10ms")

    monkeypatch.setattr(follower.Follower, "scan", held_scan)
    monkeypatch.setattr(follower, "UNWATCHED_SECONDS", 0.005)
    return stalled if request.param == "stalled" else down


METHODS = [f"{move}\n{then}" for move in ("create", "copytruncate") for then in ("nocompress", "", "delaycompress")]


@pytest.mark.parametrize("method", [*METHODS, "nocreate\nnocompress"])
@pytest.mark.parametrize("lines_before", [0, 3])
def test_rotations_that_nobody_watched_lose_nothing(logs, unwatched, method, lines_before):
    logs.write(0)
    logs.start(rotate_wait="10ms")
    logs.write(lines_before)
    logs.check()
    for _ in range(3):
        with unwatched():
            for _ in range(4):
                logs.write()
                logrotate(logs, method)
            if lines_before:
                logs.write()
        logs.check()
        assert lost(logs) == 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("glob", ["app.log", "app.log*"])
@pytest.mark.parametrize(
    "days",
    [[["ok"] * 3] * 5, [["step1", "step2"]] * 5, [["begin", "end"] * runs for runs in (2, 3, 1, 2, 4)]],
    ids=["one line", "one run", "several runs"],
)
def test_generations_with_the_same_lines_all_count(logs, unwatched, method, glob, days):
    logs.write(0)
    logs.start(glob, rotate_wait="10ms")
    logs.repeat(*days[0])
    logs.check()
    for _ in range(2):
        with unwatched():
            for day in days[1:]:
                logrotate(logs, method)
                logs.repeat(*day)
                tick(logs)
        logs.check()
        assert lost(logs) == 0


@pytest.mark.parametrize("method", METHODS)
def test_generations_with_the_same_lines_all_count_when_old_ones_are_deleted(logs, unwatched, method):
    logs.write(0)
    logs.start(rotate_wait="10ms")
    for rotations in (1, 1, 2, 2, 1, 2):
        with unwatched():
            for _ in range(rotations):
                logrotate(logs, method, "rotate 2")
                logs.repeat("ok", "ok")
                tick(logs)
        logs.check()


def test_a_log_with_the_same_lines_is_not_read_again_for_being_touched_or_backed_up(logs):
    logs.start()
    logs.repeat("ok", "ok")
    logs.check()
    for change in (logs.log.touch, lambda: shutil.copy(logs.log, f"{logs.log}.1"), lambda: logs.repeat("ok")):
        tick(logs)
        change()
        logs.check()


def test_a_matched_copy_of_a_log_with_the_same_lines_waits_for_the_truncation(logs, monkeypatch):
    monkeypatch.setattr(follower, "UNWATCHED_SECONDS", 3600)
    logs.start("app.log*")
    logs.repeat("a", "b", "a")
    logs.check()
    shutil.copy(logs.log, logs.folder / "copy")
    tick(logs)
    logs.repeat("b")
    (logs.folder / "copy").rename(f"{logs.log}.1")
    logs.check()
    os.truncate(logs.log, 0)
    logs.repeat("c")
    logs.check()


@pytest.mark.parametrize("moved", ["done/job-{}.log", "archive-{}.txt"])
def test_logs_that_are_moved_away_are_not_taken_for_each_others_rotations(logs, moved):
    (logs.folder / "done").mkdir()
    logs.start("job-*.log", rotate_wait="1ms")
    for number in (1, 2):
        logs.write(3, logs.folder / f"job-{number}.log")
        tick(logs)
    logs.check()
    for number in (2, 1):
        (logs.folder / f"job-{number}.log").rename(logs.folder / moved.format(number))
        logs.tail.wait_until(lambda: len(logs.open_files()) < number)  # noqa: B023
        logs.check()


def test_a_backup_of_a_log_with_times_is_never_a_generation(logs, unwatched):
    logs.start()
    logs.append("2027-01-04 10:00:00 started\n")
    logs.check()
    with unwatched():
        logs.repeat("ok", "ok")
        tick(logs)
        shutil.copy(logs.log, f"{logs.log}-20270104")
        pack(logs)
    logs.check()


def test_generations_that_were_deleted_unread_are_reported(logs, unwatched):
    logs.start()
    logs.write()
    logs.check()
    with unwatched():
        for _ in range(3):
            logrotate(logs, "create", "rotate 1")
            logs.append("other\n")
    logs.check()
    assert lost(logs) == 1


@pytest.mark.parametrize("program_name", ["xz", "bzip2", "zstd"])
def test_other_compressors_are_read(logs, unwatched, program_name):
    package, suffix = {"xz": ("xz-utils", "xz"), "bzip2": ("bzip2", "bz2"), "zstd": ("zstd", "zst")}[program_name]
    logs.start(rotate_wait="10ms")
    logs.write()
    logs.check()
    for _ in range(2):
        with unwatched():
            for _ in range(3):
                logs.write()
                logrotate(logs, "create", f"compresscmd {program(program_name, package)}", f"compressext .{suffix}")
        logs.check()
        assert lost(logs) == 0


@pytest.mark.parametrize(
    ("name", "rotated"),
    [
        ("latest.log", "2027-01-04-{}.log.gz"),
        ("app.log", "app-2027-01-04-{}.log.bz2"),
        ("app.log", "app.2027-01-04.{}.log.zip"),
        ("app.log", "app-2027-01-04T10-00-0{}.000.log"),
        ("app.log", "app-{}.log.xz"),
        ("app.log", "app.{}.log"),
        ("server.log", "day{}.log.gz"),
        ("app.log", "2027-0{0}/app-0{0}-04-2027-1.log.gz"),
        ("app.log", "old/app-{}.log"),
    ],
)
def test_rotations_under_other_names_are_read_and_other_logs_are_not(logs, unwatched, name, rotated):
    logs.log, numbers = logs.folder / name, itertools.count(1)
    logs.append("line history\n")
    roll(logs, rotated.format(0))
    logs.start(name, rotate_wait="10ms")
    logs.write()
    logs.check()
    for _ in range(2):  # the second time, nothing was read that could vouch for a file
        with unwatched():
            for number in itertools.islice(numbers, 3):
                logs.write()
                roll(logs, rotated.format(number))
                (logs.folder / "debug.log").write_text("line foreign\n")
                (logs.folder / f"debug-{number}.log.gz").write_bytes(gzip.compress(b"line foreign\n"))
        logs.check()
        assert lost(logs) == 0


def test_a_minecraft_log_that_was_never_read_is_found_in_its_archives(logs, unwatched):
    logs.log = logs.folder / "latest.log"
    logs.start("latest.log")
    with unwatched():
        for number in (1, 2):
            logs.write()
            roll(logs, f"2027-01-04-{number}.log.gz")
    logs.check()


def test_a_dated_log_that_came_and_was_compressed_unwatched_is_read(logs, unwatched):
    logs.start("app-*.log")
    logs.write(3, logs.folder / "app-2027-01-01.log")
    logs.check()
    with unwatched():
        for day in (1, 2, 3):
            logs.write(3, path := logs.folder / f"app-2027-01-0{day}.log")
            subprocess.run(["gzip", path], check=True)
            tick(logs)
    logs.check()


@pytest.mark.parametrize("suffix", [".bz2", ".xz", ".zip"])
def test_other_archives_are_waited_for_while_half_written(started, suffix):
    before = started.seen.copy()
    started.stop()
    started.write(20)
    packed, path = PACKERS[suffix](started.log.read_bytes()), started.folder / f"app.log.1{suffix}"
    path.write_bytes(packed[:-9])
    started.log.unlink()
    started.start()
    assert started.settle() == before
    started.append(packed[-9:], path)
    started.check()
    assert lost(started) == 0


def test_a_renamed_log_is_followed_until_its_writer_moves_on(logs):
    logs.start(rotate_wait="1ms")
    with logs.log.open("a", buffering=1) as writer:
        writer.write(logs.lines(3))
        logs.check()
        logrotate(logs, "create", "nocompress")
        for _ in range(3):
            tick(logs)
            logs.check()
        writer.write(logs.lines(3))
        logs.check()
    logs.write()
    logs.let_go()


def test_late_lines_in_a_log_that_was_let_go_are_read_at_the_next_rotation(logs):
    logs.start(rotate_wait="1ms")
    logs.write()
    logs.check()
    logrotate(logs, "create", "delaycompress")
    logs.write()
    logs.check()
    logs.let_go()
    logs.write(2, logs.folder / "app.log.1")
    logrotate(logs, "create", "delaycompress")
    logs.check()


@pytest.mark.parametrize("method", METHODS)
def test_scans_in_the_middle_of_rotations_count_each_line_once(started, method):
    def rotate():
        for _ in range(15):
            started.write(5)
            wait_for(lambda: started.tail.intake.figures["lines_read"] >= started.written.total())
            logrotate(started, method)

    with ThreadPoolExecutor() as threads:
        rotating = threads.submit(rotate)
        started.tail.wait_until(rotating.done)
        rotating.result()
    started.check()
    assert lost(started) == 0


def test_a_log_that_was_refilled_with_the_same_lines_and_then_renamed_counts_once(logs):
    logs.start("app.log*")
    logs.repeat("ok", "ok")
    logs.check()
    logs.stop()
    for method in ("copytruncate", "create"):
        tick(logs)
        logs.repeat("ok", "ok", "ok")
        logrotate(logs, method, "nocompress")
    logs.start()
    logs.check()
    assert lost(logs) == 0
