"""Each line counts once, whatever happens to its file."""

import gzip
import os
import random
import shutil
import time

import pytest
from structlog.testing import capture_logs

from spystats.collectors.tail import followed
from spystats.sdk import SpystatsError
from spystats.sdk.errors import explain
from support.waiting import wait_for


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


@pytest.mark.parametrize("glob", ["app.log", "app.log*"])
def test_an_empty_rotation_whose_inode_is_reused_for_a_copy_does_not_claim_it(logs, glob):
    logs.write(0)
    logs.start(glob)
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
