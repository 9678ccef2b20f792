import asyncio
import sys
from contextlib import suppress
from operator import methodcaller

import psutil
import pytest

from spystats.collectors.exec import Exec
from spystats.sdk import SpystatsError
from support.collecting import tags, values
from support.plugins import collector
from support.waiting import wait_for

JOBS = {("jobs", tags(queue="é")): 3, "cold": -5}
STATSD = "jobs:3|c|#queue:é\ncold:-5|g\n"
EVENTS = ['{"key": "jobs", "value": 3, "tags": {"queue": "é"}}', '{"key": "cold", "kind": "gauge", "value": -5}']


@pytest.fixture
def printing(running, tmp_path):
    def printing(output, **settings):
        (tmp_path / "output").write_bytes(output if isinstance(output, bytes) else output.encode())
        return running(Exec(command=["cat", "output"], directory=str(tmp_path), **settings))

    return printing


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    "text", [STATSD, "\n".join(EVENTS) + "\n", f"{EVENTS[0]}\ncold:-5|g\n", "[\n  " + ",\n  ".join(EVENTS) + "\n]\n"]
)
@pytest.mark.parametrize(
    "saved",
    [
        str,
        str.rstrip,
        *(methodcaller("replace", "\n", end) for end in ("\r\n", "\r")),
        "\ufeff{}".format,
        "\n{}\n\n".format,
    ],
)
def test_statsd_lines_and_json_events_give_the_same_rows(printing, text, saved):
    command = printing(saved(text))
    assert [values(command.sample()) for _ in range(2)] == [JOBS, JOBS]


@pytest.mark.parametrize("lines", [STATSD.splitlines(), EVENTS])
@pytest.mark.parametrize("odd", [b"[WARN] slow disk", b"\xff\xfe", b"{oops", b"x" * 100_000], ids=lambda odd: odd[:9])
def test_an_odd_or_long_line_costs_only_itself(printing, lines, odd):
    command = printing(b"\n".join([odd, lines[0].encode(), odd, lines[1].encode()]))
    assert values(command.sample(allow_rejected=True)) == JOBS
    assert command.intake.rejected + command.intake.dropped.total() == 2


def test_a_failing_command_is_reported_with_its_words_and_keeps_its_whole_lines(running):
    script = "printf 'done:1|c\\nhalf:1|c'; echo \"no access to mysql://ann:pw@db with $KEY\" >&2; exit 3"
    command = running(Exec(command=script, env={"KEY": "hush-hush"}))
    with pytest.raises(SpystatsError) as failure:
        command.sample()
    assert str(failure.value) == "the command exited with status 3: no access to mysql://***@db with ***"
    assert values(command.rows()) == {"done": 1}


def test_the_agents_own_secrets_are_hidden_in_a_commands_words(running, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "hush-hush")
    with pytest.raises(SpystatsError, match=r"status 1: \+ false -p\*\*\*$"):
        running(Exec(command="set -x; false -p$DB_PASSWORD")).sample()


def test_arguments_are_not_read_by_a_shell(running):
    assert values(running(Exec(command=["echo", "$HOME;*:1|c"])).sample()) == {"$HOME;*": 1}


def test_a_missing_program_is_named(running):
    with pytest.raises(SpystatsError, match="no-such-program: No such file"):
        running(Exec(command=["no-such-program", "hush"])).sample()


HANGS = "trap '' TERM; sleep 100 & a=$!; setsid sleep 100 & b=$!; (timeout 100 sleep 100 & echo $! >c)"
HANGS += "; echo early:1\\|c; echo $$ $a $b $(cat c) >pids.new; mv pids.new pids; wait"


def test_a_hung_script_and_its_children_end_at_the_timeout(running, tmp_path):
    command = running(Exec(command=HANGS, directory=str(tmp_path), timeout="2s"))
    with pytest.raises(SpystatsError, match="was killed after 2s"):
        command.sample()
    wait_for(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())))
    assert values(command.rows()) == {"early": 1}


@pytest.mark.parametrize("turns", [2, 3, 50], ids="after {} turns of the loop".format)
def test_they_end_when_the_agent_stops(running, tmp_path, turns):
    command = running(Exec(command=HANGS, directory=str(tmp_path), timeout="10m"))

    async def interrupt():
        run = asyncio.create_task(command.bench.sample())
        for _ in range(turns):
            await asyncio.sleep(0)
        wait_for((tmp_path / "pids").exists)  # blocks, so that asyncio may still be starting the script
        run.cancel()
        assert (await asyncio.wait([run], timeout=30))[0]

    command.run(interrupt())
    wait_for(lambda: all(map(is_gone, (tmp_path / "pids").read_text().split())))


def test_they_end_when_the_agent_is_killed(start_agent, sqlite, tmp_path):
    agent = start_agent(sqlite.sink, collector("exec", command=HANGS, directory=str(tmp_path), timeout="10m"))
    wait_for((tmp_path / "pids").exists)
    family = [process.pid for process in psutil.Process(agent.process.pid).children(recursive=True)]
    agent.kill()
    wait_for(lambda: all(map(is_gone, [*family, *(tmp_path / "pids").read_text().split()])), 10)


@pytest.mark.parametrize("job", ["sleep 100", "setsid sleep 100", "env -i sleep 100"])
def test_a_background_job_does_not_hold_up_the_run_or_outlive_it(running, job):
    [row] = running(Exec(command=f"{job} & echo pid:$!\\|g", timeout="10m")).sample()
    wait_for(lambda: is_gone(row.numeric_value))


def test_endless_output_is_cut_off(running):
    command = running(Exec(command=["yes", "a:1|c"], max_output=60_003))
    with pytest.raises(SpystatsError, match="printed more than 60003 bytes"):
        command.sample()
    assert values(command.rows()) == {"a": 10_000}


def test_a_command_neither_waits_for_input_nor_blocks_on_its_complaints(running):
    script = "import sys; sys.stdin.read(); sys.stderr.write('x' * 5_000_000); print('ok:1|c')"
    assert values(running(Exec(command=[sys.executable, "-c", script], timeout="1m")).sample()) == {"ok": 1}
