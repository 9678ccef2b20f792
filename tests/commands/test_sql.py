"""`spystats sql`, `query` and `keys`, given what newcomers give them."""

import json

import pytest

from support.agents import spystats
from support.plugins import collector


@pytest.fixture
def filled(store):
    assert spystats("migrate", "--db", store.url).returncode == 0
    for key in ("kept", "old"):
        store.fetch(
            f"INSERT INTO spy_stats (stat_time, stat_key, numeric_value) VALUES ('2024-05-01 10:00:00', '{key}', 1)"
        )
    return store


@pytest.mark.parametrize("line_end", ["\r", "\r\n"], ids=["cr", "crlf"])
def test_a_comment_ends_with_its_line(filled, line_end):
    def run(*lines):
        return spystats("sql", "--db", filled.url, "--format=json", *lines[-1], input=line_end.join(lines[:-1])).stdout

    assert run("DELETE FROM spy_stats -- only the old", "WHERE stat_key = 'old'", ["--write"]) == "Rows changed: 1\n"
    assert json.loads(run("-- what is left", "SELECT stat_key FROM spy_stats", [])) == [{"stat_key": "kept"}]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("SELCT 1", "this starts with 'SELCT'"),
        ("-- note\n\u00a0SELECT 1", r"this starts with '\xa0'"),
        ("-- nothing more", "empty, but for comments"),
        ("reports/top.sql", "spystats sql < reports/top.sql"),
        ("SELECT 1".encode("utf-16-le").decode(), "save the file as UTF-8"),
        ("SELECT JSON_VALUE('{}', '$.a')", "this database is SQLite, where JSON_VALUE is JSON_EXTRACT"),
        ("SHOW TABLES", "this database is SQLite"),
    ],
)
def test_a_statement_that_cannot_run_is_told_why(sqlite, text, error):
    sqlite.fetch("CREATE TABLE any (a)")
    done = spystats("sql", "--db", sqlite.url, input=text)
    assert (done.returncode, done.stdout) == (1, "")
    assert error in done.stderr


def test_no_column_is_lost_and_a_time_reads_as_in_mysql(mysql):
    statement = "SELECT SEC_TO_TIME(90061) AS a, SEC_TO_TIME(-60) AS a, SEC_TO_TIME(1.5) AS a_2"
    done = spystats("sql", statement, "--db", mysql.url, "--format", "json")
    assert json.loads(done.stdout) == [{"a": "25:01:01", "a_2": "-00:01:00", "a_2_3": "00:00:01.500000"}]


def test_a_database_without_tables_has_nothing_stored_yet(sqlite):
    sqlite.fetch("CREATE TABLE any (a)")
    assert spystats("keys", "--db", sqlite.url, "--format", "json").stdout == "[]\n"
    assert "nothing is stored yet" in spystats("query", "hits", "--db", sqlite.url).stderr


def test_a_forgotten_config_is_named(tmp_path):
    assert "name yours with -c FILE or --db URL" in spystats("keys", cwd=tmp_path).stderr
    assert "would create" in spystats("migrate", "--dry-run", cwd=tmp_path).stdout


def test_an_empty_option_does_not_widen_the_question(filled):
    for option in ("--since", "--where"):
        assert spystats("query", "old", option, "", "--db", filled.url).stderr == f"error: {option} is empty\n"
    done = spystats("sql", "DELETE FROM spy_stats", "--write", "--db", "", env={"SPYSTATS_DB_URL": filled.url})
    assert (done.returncode, filled.row_count()) == (1, 2)


def test_a_misspelt_dimension_is_pointed_out(filled):
    assert 'No row here has "sise"' in spystats("query", "old", "--by", "sise", "--db", filled.url).stderr
    assert spystats("query", "old", "--by", "key", "--db", filled.url).stderr == ""


def test_reading_needs_no_secret_but_the_databases(filled, tmp_path):
    config = tmp_path / "config.toml"
    others = collector("http_check", url="${UNSET_URL}") + '[http]\ntoken_file = "unreadable"\n'
    config.write_text(filled.sink + others)
    assert json.loads(spystats("query", "old", "-c", config, "--format", "json").stdout) == [{"value": 1}]
    config.write_text(filled.sink.replace("[[sinks]]", "[[sink]]"))
    assert 'did you mean "sinks"' in spystats("query", "old", "-c", config).stderr


def test_an_ascii_terminal_still_tells_labels_apart(filled):
    filled.fetch("UPDATE spy_stats SET string_value = 'café'")
    arguments = ["query", "old", "--by", "label", "--every", "day", "--db", filled.url]
    table = spystats(*arguments, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert table.splitlines()[1].split()[1:] == [r"caf\xe9", "1"]


def test_a_comment_neither_hides_nor_feigns_writing_a_file(mysql, tmp_path):
    hidden = spystats("sql", "--db", mysql.url, input=f"-- Ann's\nSELECT 1 INTO OUTFILE '{tmp_path}/out'")
    assert "this writes a file" in hidden.stderr
    assert spystats("sql", "--db", mysql.url, input="SELECT 1 -- not into an outfile").returncode == 0


def test_the_variables_fill_in_a_config_for_a_command_as_for_the_agent(filled, tmp_path):
    (config := tmp_path / "bare.toml").write_text("[agent]\n")
    count = ("sql", "SELECT COUNT(*) AS n FROM spy_stats", "--format", "csv")
    done = spystats(*count, "-c", config, env={"SPYSTATS_DB_URL": filled.url})
    assert done.stdout.split() == ["n", str(filled.row_count())], done.stderr
