"""What becomes of a log's lines."""

import codecs
import json
from datetime import UTC, datetime, timedelta

import pytest
from structlog.testing import capture_logs

from spystats.collectors.tail import Tail
from spystats.sdk import ConfigError
from support.collecting import tags, values

PATTERN = r"^(?P<player>\S+) broke (?P<block>\w+) in (?P<ms>\S+)ms$"
BREAKS = {"pattern": PATTERN, "metrics": [{"key": "ms", "value": "ms", "by": {"label": "player"}}]}
CLEAN = "Zoë broke stone in 5ms\nal broke dirt in 7ms\nZoë broke dirt in 1.5ms\n"


@pytest.fixture
def read(tmp_path, running):
    def read(content, window=86_400, **settings):
        (tmp_path / "a.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        tail = running(Tail(files=[str(tmp_path / "a.log")], start="beginning", **settings), window=window)
        tail.close()
        read.intake = tail.intake
        return tail.rows(allow_rejected=True)

    return read


def test_each_kind_of_metric_is_made_from_the_same_lines(read):
    metrics = [
        {"key": "breaks"},
        {"key": "broke.{block}", "by": {"uuid": "player"}},
        {"key": "seconds", "value": "ms", "scale": 0.001, "by": ["block"]},
        {"key": "dirt", "where": {"block": "d.*", "player": "al|bo"}},
        {"key": "last", "kind": "gauge", "value": "ms"},
        {"key": "grown", "kind": "total", "value": "ms"},
        {"key": "time", "kind": "observe", "value": "ms"},
        {"key": "players", "kind": "distinct", "value": "player"},
        {"key": "stone", "kind": "record", "value": "ms", "where": {"block": "stone"}},
        {"key": "starts", "pattern": "Server started"},
    ]
    rows = read(CLEAN + "Server started\nchatter\n", pattern=PATTERN, metrics=metrics)
    assert {key: value for key, value in values(rows).items() if ":p" not in key} == pytest.approx(
        {
            "breaks": 3,
            "broke.stone": 1,
            "broke.dirt": 2,
            "dirt": 1,
            "last": 1.5,
            "grown": 2,
            "starts": 1,
            ("seconds", tags(block="stone")): 0.005,
            ("seconds", tags(block="dirt")): 0.0085,
            "time:count": 3,
            "time:sum": 13.5,
            "time:min": 1.5,
            "time:max": 7,
            "players": 2,
            "stone": 5,
        }
    )
    assert {row.uuid for row in rows if row.stat_key == "broke.dirt"} == {"Zoë", "al"}
    assert (read.intake.rejected, read.intake.accepted, read.intake.figures["lines_read"]) == (0, 24, 5)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\n\n \n").encode(),
        CLEAN.encode().replace(b"\nal", b"\nnoise \xff\xfe\x80\nal"),
        CLEAN.encode().replace(b"\nal", b"\n\0\0\0al"),
    ],
    ids=["clean", "crlf", "cr", "bom", "blank lines", "stray bytes", "zeros after a crash"],
)
def test_a_log_as_people_save_it_gives_what_a_clean_one_does(read, saved):
    assert values(read(saved, **BREAKS)) == {("ms", "Zoë"): 6.5, ("ms", "al"): 7}
    assert read.intake.rejected == 0


def test_another_encoding_is_counted_and_named_until_it_is_set(read):
    with capture_logs() as logged:
        assert values(read(CLEAN.encode("cp1252"), **BREAKS)) == {("ms", "Zo\ufffd"): 6.5, ("ms", "al"): 7}
    assert ["`encoding`" in event["event"] for event in logged] == [True]
    assert values(read(CLEAN.encode("cp1252"), encoding="cp1252", **BREAKS)) == {("ms", "Zoë"): 6.5, ("ms", "al"): 7}


def test_utf_16_is_refused_by_name(read):
    assert read(CLEAN.encode("utf-16"), **BREAKS) == []
    assert "a.log: it is in UTF-16" in read.intake.last_rejection


@pytest.mark.parametrize("odd", ["1,5", "nan", "inf", "1e999", "fast"])
def test_an_odd_number_costs_only_its_line(read, odd):
    assert values(read(f"al broke dirt in {odd}ms\nal broke dirt in -ms\n{CLEAN}", **BREAKS))["ms", "al"] == 7
    assert read.intake.rejected == 1
    assert f"a.log: ms is '{odd}', not a number" in read.intake.last_rejection


def test_json_members_are_fields_at_any_depth(read):
    lines = [
        {"http": {"status": 200}, "took": 1.5, "ok": True, "unused": [1]},
        {"http.status": "200", "took": "2", "ok": True},
        {"http": "text", "took": 4, "ok": 1},
        {"http": {"status": [1]}, "took": 8},
        {"http": {"status": 200}},
    ]
    text = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
    odd = b'Traceback:\n[1]\n{"took": true}\n{"a":' + b"[" * 30_000 + b"\n"
    stray = b'{"message": "\xff", "took": 16}\n'
    metrics = [{"key": "took", "value": "took", "by": {"status": "http.status", "ok": "ok"}}]
    assert values(read(odd + text + stray, format="json", metrics=metrics)) == {
        ("took", tags(ok="true", status="200")): 3.5,
        ("took", tags(ok="1")): 4,
        ("took", tags(status="[1]")): 8,
        "took": 16,
    }
    assert read.intake.rejected == 4


def test_lines_may_be_events_themselves(read):
    text = '{"key": "sale", "value": 3, "world": "eu"}\nnonsense\n{"key": "sale", "world": "eu"}\n'
    [row] = read(text, format="events")
    assert (row.stat_key, row.world, row.numeric_value, read.intake.rejected) == ("sale", "eu", 4, 1)


def test_the_combined_format_takes_what_servers_write_of_odd_requests(read):
    lines = [
        r'::1 - ann lee [02/Jan/2027:10:00:59 +0100] "GET /a?x=1 HTTP/1.1" 200 5 "-" "curl \"7\""',
        r'::1 - - [02/Jan/2027:10:00:00 +0100] "GET /a\" HTTP/1.1" 404 - "-" "x" "extra"',
        r'::1 - - [02/Jan/2027:10:01:00 +0100] "\x16\x03\x01" 400 150 "-" "-"',
        r'::1 - - [02/Jan/2027:10:01:00 +0100] "" 400 0',
        "not a request",
    ]
    metrics = [{"key": "r.{status}", "by": ["path", "agent"]}]
    rows = read("\n".join([*lines, ""]), window=60, format="combined", metrics=metrics)
    assert {(f"{row.stat_time:%H:%M}", row.stat_key, row.string_value) for row in rows} == {
        ("09:00", "r.200", tags(path="/a", agent=r"curl \"7\"")),
        ("09:00", "r.404", tags(agent="x")),
        ("09:01", "r.400", tags(agent="-")),
        ("09:01", "r.400", None),
    }
    assert read.intake.rejected == 1


@pytest.mark.parametrize(
    ("written", "settings"),
    [
        ("2026-07-01T12:00:05Z", {}),
        ("2026-07-01 14:00:05,250+02:00", {}),
        ("2026-07-01 14:00:05", {"timezone": "Europe/Paris"}),
        ("1782907205.5", {}),
        ("1782907205000", {"time_format": "unix_ms"}),
        ("01.07.2026 08:00:05", {"time_format": "%d.%m.%Y %H:%M:%S", "timezone": "America/New_York"}),
    ],
)
def test_a_line_goes_to_the_window_of_its_own_time(read, written, settings):
    metrics = [{"key": "n"}, {"key": "each", "kind": "record"}]
    rows = read(f"{written}\nyesterday\n", window=60, pattern="(?P<at>.+)", time="at", metrics=metrics, **settings)
    assert {row.stat_key: f"{row.stat_time:%F %T}" for row in rows} == {
        "n": "2026-07-01 12:00:00",
        "each": "2026-07-01 12:00:05",
    }
    assert "the time 'yesterday' does not fit" in read.intake.last_rejection
    assert read(f"{written}\n", window=60, pattern="(?P<at>.+)", time="at", metrics=metrics, **settings) == rows


@pytest.mark.parametrize("days_ago", [0, 1, 200, 360])
def test_a_time_without_a_year_is_the_latest_such(read, days_ago):
    then = datetime.now(UTC).replace(microsecond=0) - timedelta(days=days_ago)
    settings = {"time": "at", "time_format": "%b %d %H:%M:%S", "timezone": "UTC"}
    [row] = read(f"{then:%b %e %T}\n", window=1, pattern="(?P<at>.+)", metrics=[{"key": "n"}], **settings)
    assert row.stat_time == then


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": []}, r"add a \[\[collectors.metrics\]\]"),
        ({"pattern": None}, 'give a "pattern"'),
        ({"pattern": "("}, "not a regular expression"),
        ({"metrics": [{"key": "a", "by": ["blok"]}]}, 'no group .*blok.*did you mean "block"'),
        ({"metrics": [{"key": "a", "kind": "gauge"}]}, 'needs a "value"'),
        ({"format": "combined", "pattern": None}, 'no field "ms"'),
        ({"format": "json"}, 'takes no "pattern"'),
        ({"time": "ms", "time_format": "%H:%M:%S"}, "format with a date"),
        ({"time": "ms", "time_format": "%d %Q"}, "bad directive"),
        ({"timezone": "Paris"}, "expected a name such as"),
        ({"encoding": "utf-16"}, "extends ASCII"),
        ({"files": []}, "files"),
    ],
)
def test_a_mistake_in_the_settings_is_named(settings, message):
    with pytest.raises(ConfigError, match=message):
        Tail(**{"files": ["a.log"], **BREAKS, **settings})
