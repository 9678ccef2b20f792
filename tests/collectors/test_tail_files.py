"""Each line counts once, whatever happens to its file."""

import bz2
import gzip
import io
import itertools
import lzma
import os
import random
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from spystats.collectors.tail import Tail, archive, followed, follower
from spystats.sdk import SpystatsError
from spystats.sdk.errors import explain
from support.programs import program
from support.waiting import wait_for


class Logs:
    """Numbered lines in a folder, and a `tail` that looks at them only inside `settle`."""

    def __init__(self, folder, running):
        self.folder, self.log = folder, folder / "app.log"
        self.written, self.seen = Counter(), Counter()
        self.tail = self._state = None
        self._running = running
        self._numbers = itertools.count(1)

    def lines(self, count):
        names = [f"n{next(self._numbers)}" for _ in range(count)]
        self.written.update(names)
        return "".join(f"line {name}\n" for name in names)

    def repeat(self, *names):
        """Lines that nothing tells from those of another day."""
        self.written.update(names)
        self.append("".join(f"line {name}\n" for name in names))

    def write(self, count=3, path=None):
        self.append(self.lines(count), path)

    def append(self, text, path=None):
        with (path or self.log).open("ab") as file:
            file.write(text if isinstance(text, bytes) else text.encode())

    def start(self, *globs, **settings):
        self._globs = globs or getattr(self, "_globs", ["app.log"])
        tail = Tail(
            files=[str(self.folder / glob) for glob in self._globs],
            pattern=r"^line (?P<label>\w+)$",
            metrics=[{"key": "lines", "by": ["label"]}],
            poll="1ms",
            **settings,
        )
        self.tail = self._running(tail, state=self._state)

    def stop(self):
        self.tail.close()
        self._collect()
        self._state = self.tail.bench.state

    def settle(self):
        """Until two scans in a row find nothing to read. The first may have begun before the last change."""
        figures, quiet = self.tail.intake.figures, 0
        while quiet < 2:
            figures.pop("files_behind", None)
            self.tail.wait_until(lambda: "files_behind" in figures)
            quiet = 0 if figures["files_behind"] else quiet + 1
        self._collect()
        return self.seen

    def check(self):
        assert self.settle() == self.written

    def open_files(self):
        links = (Path(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd"))
        return [link for link in links if link.exists() and not link.is_dir() and str(self.folder) in os.readlink(link)]

    def let_go(self):
        """Until only the log is open and, while that is empty, its last plain rotation."""
        most = 1 if self.log.exists() and self.log.stat().st_size else 2
        self.tail.wait_until(lambda: len(self.open_files()) <= most)

    def _collect(self):
        for row in self.tail.rows(allow_rejected=True):
            self.seen[row.string_value] += row.numeric_value


@pytest.fixture
def logs(tmp_path, running):
    return Logs(tmp_path, running)


@pytest.fixture(params=["app.log", "app*"])
def started(request, logs):
    """With a glob that leaves out rotated files, and with one that finds them."""
    logs.log.touch()
    logs.start(request.param)
    logs.write()
    logs.check()
    return logs


@pytest.fixture(params=["running", "stopped"])
def meanwhile(request, started):
    """Makes a change while the agent runs, or while it is down."""

    def change(action):
        if request.param == "stopped":
            started.stop()
        action()
        if request.param == "stopped":
            started.start()
        started.check()
        started.write()
        started.check()

    return change


def test_old_lines_are_left_out_but_not_the_one_being_written(logs):
    logs.append("line old\nline ha")
    logs.start()
    logs.append("lf\nline new\n")
    assert logs.settle() == {"half": 1, "new": 1}


def test_old_lines_are_read_on_request_and_only_once(logs):
    logs.write()
    logs.start(start="beginning")
    logs.check()
    logs.stop()
    logs.start(start="beginning")
    logs.check()


def test_a_file_that_appears_later_is_read_whole(logs):
    logs.start("**/*.log")
    (logs.folder / "deep").mkdir()
    logs.write(3, logs.folder / "deep/one.log")
    logs.check()
    logs.stop()
    logs.write(3, logs.folder / "while-down.log")
    logs.start()
    logs.check()


def test_a_new_glob_starts_at_the_end_and_a_removed_one_is_let_go(logs):
    logs.write(0)
    logs.start()
    logs.stop()
    logs.append("line history\n", logs.folder / "other.log")
    logs.append("line unwanted\n")
    logs.start("other.log")
    logs.write(2, logs.folder / "other.log")
    logs.check()


def test_a_half_written_line_waits_for_its_end_even_across_a_restart(logs):
    logs.start()
    logs.append("line 12")
    assert logs.settle() == {}
    logs.stop()
    logs.start()
    logs.append("34\n")
    assert logs.settle() == {"1234": 1}


def test_a_line_that_stays_without_its_end_is_pointed_out(logs):
    logs.append("line saved_by_an_editor")
    os.utime(logs.log, (1e9, 1e9))
    with capture_logs() as logged:
        logs.start(start="beginning")
        assert logs.settle() == {}
    assert [("line end" in event["event"], event["file"]) for event in logged] == [(True, str(logs.log))]
    assert logs.tail.intake.figures["unended_lines"] == 1


def test_lines_written_just_before_the_stop_are_read(started):
    started.write()
    started.stop()
    assert started.seen == started.written


@pytest.mark.parametrize("rotated", ["app.log.1", "app-20270102.log"])
def test_renaming_neither_loses_the_last_lines_nor_reads_the_file_again(started, meanwhile, rotated):
    def rotate():
        started.write()
        started.log.rename(started.folder / rotated)
        started.write(20)

    meanwhile(rotate)
    started.write(2, started.folder / rotated)  # the writer has yet to reopen its log
    started.check()


@pytest.mark.parametrize("refill", [0, 1, 50])
def test_copying_and_truncating_loses_nothing(started, meanwhile, refill):
    def rotate():
        started.write()
        shutil.copy(started.log, started.folder / "app.log.1")
        os.truncate(started.log, 0)
        started.write(refill)

    meanwhile(rotate)


@pytest.mark.parametrize("method", ["rename", "copy"])
@pytest.mark.parametrize("lines_before", [0, 3])
def test_several_rotations_while_the_agent_is_down_lose_nothing(logs, method, lines_before):
    def rotate(name):
        if method == "copy":
            shutil.copy(logs.log, logs.folder / name)
        else:
            logs.log.rename(logs.folder / name)
        logs.log.write_text("")

    logs.append("line history\n")
    rotate("app.log-20261231")
    logs.start(rotate_wait="10ms")
    logs.write(lines_before)
    logs.stop()
    stopped = time.time()
    wait_for(lambda: logs.log.touch() or logs.log.stat().st_mtime > stopped)  # files have a coarser clock
    for day in (1, 2, 3):
        logs.write()
        rotate(f"app.log-2027010{day}")
    logs.write()
    shutil.copy(logs.log, logs.folder / "app.log.0")  # a backup
    for _ in range(2):
        logs.start(rotate_wait="10ms")
        logs.check()
        logs.let_go()
        logs.stop()
        rotate("app.log-20270104")


def test_a_copy_seen_before_the_truncation_is_not_read_again(started):
    shutil.copy(started.log, started.folder / "app.log.1")
    started.check()
    started.write()  # these miss the copy
    started.check()
    os.truncate(started.log, 0)
    started.write()
    started.check()


@pytest.mark.parametrize("refill", [1, 3, 50])
def test_other_content_in_the_same_inode_is_read_from_its_start(started, meanwhile, refill):
    meanwhile(lambda: started.log.write_text(started.lines(refill)))


def test_a_file_deleted_and_made_anew_is_read_from_its_start(started, meanwhile):
    def replace():
        started.log.unlink()
        started.write(50)

    meanwhile(replace)


def test_a_file_replaced_by_a_longer_copy_goes_on_where_it_was(started, meanwhile):
    def sync():
        (started.folder / ".part").write_text(started.log.read_text() + started.lines(2))
        (started.folder / ".part").replace(started.log)

    meanwhile(sync)


def test_an_unrelated_file_that_reuses_the_inode_of_an_empty_log_is_not_followed(logs):
    logs.write(0)
    logs.start()
    logs.stop()
    logs.log.rename(logs.folder / "error.txt").write_text("line unrelated\n")
    logs.start()
    assert logs.settle() == {}


def test_an_empty_rotation_whose_inode_is_reused_for_a_copy_does_not_claim_it(logs):
    logs.write(0)
    logs.start()
    rotated = logs.log.rename(logs.folder / "app.log.1")
    logs.write()
    logs.check()
    logs.stop()
    logs.write()
    rotated.write_bytes(logs.log.read_bytes())
    os.truncate(logs.log, 0)
    logs.start()
    logs.check()


def test_files_with_the_same_lines_are_all_counted(logs):
    logs.start("*.log")
    for name in ("a.log", "b.log"):
        logs.append("line same\n" * 5, logs.folder / name)
    assert logs.settle() == {"same": 10}
    (logs.folder / "a.log").unlink()
    logs.append("line same\n" * 7, logs.folder / "a.log")
    assert logs.settle() == {"same": 17}


def test_a_deleted_file_is_read_to_its_end_and_closed(logs):
    logs.write(0)
    logs.start(rotate_wait="10ms")
    assert logs.open_files()
    logs.append("line whole\nline unended")
    logs.log.unlink()
    logs.tail.wait_until(lambda: not logs.open_files())
    assert logs.settle() == {"whole": 1, "unended": 1}


def test_a_rotated_file_is_closed_once_it_is_silent(logs):
    logs.write(0)
    logs.start(rotate_wait="10ms")
    logs.write()
    logs.log.rename(logs.folder / "app.log.1")
    logs.write()
    logs.check()
    logs.let_go()
    logs.check()


def test_a_folder_that_is_mounted_late_is_not_read_again(logs):
    volume = logs.folder / "volume"
    volume.mkdir()
    logs.start("volume/app.log")
    logs.write(3, volume / "app.log")
    logs.check()
    logs.stop()
    volume.rename(logs.folder / "away")
    logs.start()
    logs.check()
    (logs.folder / "away").rename(volume)
    logs.write(3, volume / "app.log")
    logs.check()


def test_a_writer_that_does_not_append_leaves_a_hole_that_is_passed_over(logs):
    logs.start()
    with logs.log.open("w", buffering=1) as writer:
        writer.write(logs.lines(20_000))
        logs.check()
        os.truncate(logs.log, 0)
        writer.write(logs.lines(3))
    logs.check()


def test_room_set_aside_at_the_end_of_a_file_is_read_once_it_is_filled(logs):
    logs.start()
    with logs.log.open("w", buffering=1) as writer:
        writer.truncate(2**20)
        for _ in range(2):
            writer.write(logs.lines(3))
            logs.check()


@pytest.mark.parametrize("length", [101, 250, 3_000_000])
def test_a_long_line_costs_only_itself_even_across_a_restart(logs, length):
    logs.start(max_line=100)
    logs.append(f"line {'a' * 95}\n" + "x" * length)
    logs.settle()
    assert logs.tail.intake.dropped == {"line_too_long": 1}
    logs.stop()
    logs.start(max_line=100)
    logs.append("line rest\nline next\n")
    assert logs.settle() == {"a" * 95: 1, "next": 1}
    assert not logs.tail.intake.dropped


def test_links_count_once_and_what_is_no_log_is_passed_over(logs):
    logs.start("*", "app.log")
    logs.write()
    (logs.folder / "current").symlink_to(logs.log)
    (logs.folder / "dangling").symlink_to("nothing")
    (logs.folder / "hard").hardlink_to(logs.log)
    (logs.folder / "folder").mkdir()
    (logs.folder / "other.gz").write_bytes(gzip.compress(b"\nline packed\n", 0))
    os.mkfifo(logs.folder / "pipe")
    logs.check()


def test_a_name_with_brackets_or_odd_bytes_is_followed(logs):
    logs.start("app[1].log", "*.txt")
    logs.write(2, logs.folder / "app[1].log")
    logs.write(2, logs.folder / os.fsdecode(b"caf\xe9.txt"))
    logs.check()
    logs.stop()
    logs.start()
    logs.check()


def test_many_files_are_followed_with_few_held_open(logs, monkeypatch):
    monkeypatch.setattr(followed, "MAX_OPEN_FILES", 10)
    paths = [logs.folder / f"f{number}.log" for number in range(30)]
    logs.start("*.log")
    for _ in range(2):
        for path in paths:
            logs.write(1, path)
        logs.check()
        assert len(logs.open_files()) <= followed.MAX_OPEN_FILES


def test_too_many_files_are_refused(logs):
    for number in range(followed.MAX_FILES + 1):
        (logs.folder / f"f{number}.log").touch()
    with pytest.raises((SpystatsError, ExceptionGroup)) as refusal:
        logs.start("*.log")
    assert "2001 files match, too many" in explain(refusal.value)


def test_an_unreadable_file_is_named_once_and_its_past_is_not_counted_later(logs, monkeypatch):
    def denied(path, *_):
        raise PermissionError(13, "Permission denied")

    logs.append("line old\n")
    with monkeypatch.context() as patch:  # root can read anything
        patch.setattr(os, "open", denied)
        logs.start()
        logs.write()
        logs.settle()
    assert (logs.tail.intake.rejected, logs.tail.intake.last_rejection) == (
        1,
        f"can't read {logs.log}: Permission denied",
    )
    logs.check()


@pytest.mark.parametrize("seed", range(8))
def test_any_run_of_writes_rotations_and_restarts_counts_each_line_once(logs, seed):
    dice = random.Random(seed)
    logs.write(0)
    logs.start("app.log*")
    down = False
    for generation in range(60):
        action = dice.choice(["write", "write", "rename", "copy", "look", "restart"])
        if action == "write":
            logs.write(dice.choice([1, 2, 200]))
        elif action == "rename":
            logs.log.rename(logs.folder / f"app.log.{generation}")
            logs.write(0)
        elif action == "copy":
            shutil.copy(logs.log, logs.folder / f"app.log.{generation}")
            if not down and dice.random() < 0.5:
                logs.check()
            os.truncate(logs.log, 0)
        elif action == "restart":
            logs.start() if down else logs.stop()
            down = not down
        elif not down:
            logs.check()
    if down:
        logs.start()
    logs.check()


def tick(logs):
    """Files have a coarse clock, and real rotations are further apart than its ticks."""
    clock, now = logs.folder / "clock", time.time_ns()
    wait_for(lambda: clock.touch() or clock.stat().st_mtime_ns > now)


def logrotate(logs, *options):
    rules = logs.folder / "rules"
    rules.write_text("\n".join([f"{logs.log} {{", "rotate 99", "compress", *options, "}\n"]))
    rules.chmod(0o644)
    subprocess.run([program("logrotate", "logrotate"), "-f", "-s", logs.folder / "state", rules], check=True)
    tick(logs)


def pack(logs, name="app.log.1.gz", damage=lambda packed: packed):
    """As programs do that rotate their own logs: the archive gets a time of its own."""
    packed = gzip.compress(logs.log.read_bytes(), 0)
    tick(logs)
    (logs.folder / name).write_bytes(damage(packed))
    logs.log.unlink()
    logs.log.touch()
    return packed


def lost(logs):
    return logs.tail.intake.figures["files_lost"]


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
    if suffix == "zst":
        pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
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


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("app.log", content)
    return packed.getvalue()


PACKERS = {".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress, ".zip": zipped, ".log": bytes}


def roll(logs, name):
    """As log4j does."""
    path = logs.folder / name
    path.parent.mkdir(exist_ok=True)
    tick(logs)
    if path.suffix == ".log":
        logs.log.rename(path)
    else:
        path.write_bytes(PACKERS[path.suffix](logs.log.read_bytes()))
        logs.log.unlink()
    logs.log.touch()
    tick(logs)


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
