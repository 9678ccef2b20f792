"""The docs' SQL, commands and Python, run as they are written."""

import json
import re
import shlex
from pathlib import Path

import pytest

from spystats.agent.cli import main
from spystats.agent.config import load_config
from support.history import History, event

DOCS = Path(__file__).parents[2] / "docs"
MONDAY, TUESDAY, NEXT_WEEK = "2025-03-03", "2025-03-04", "2025-03-11"
BY_LABEL = [(MONDAY, "stone", 12), (MONDAY, "dirt", 5), (TUESDAY, "dirt", 22), (NEXT_WEEK, "stone", 100)]
ANSWERS = {
    "Leaderboard": [("bob", 24), ("ann", 10), ("cy", 3)],
    "Top two of each day": [(MONDAY, "ann", 10), (MONDAY, "bob", 4), (TUESDAY, "bob", 20), (NEXT_WEEK, "ann", 100)],
    "Day by label": BY_LABEL,
    "Day by label, from the rollups": BY_LABEL,
    "Daily actives": [(MONDAY, 2), (TUESDAY, 2), (NEXT_WEEK, 2)],
    "First-time players": [(MONDAY, 2), (TUESDAY, 1), (NEXT_WEEK, 1)],
    "Cohort retention": [(MONDAY, 0, 3), (MONDAY, 1, 1), ("2025-03-10", 0, 1)],
    "Session histogram": [(0, 3), (600, 2), (3000, 2)],
    "Chunk heat map": [(-1, 2, 13), (0, 0, 4)],
    "Slicing by tag": [("/a", 7), ("/b", 2), (None, 1)],
    "The average of observations": [(4,)],
    "Several servers": [(MONDAY, 20)],
    "A family of keys, with exceptions": [("block.break", 139), ("block.use", 2)],
}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


RECIPES = dict(re.findall(r"^## (.*)\n((?s:.*?))(?=^## |\Z)", (DOCS / "cookbook.md").read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def game(mysql_server):
    nether = {"world": "nether", "chunk_x": -1, "chunk_z": 2}
    sessions = [(MONDAY, "ann", 30), (MONDAY, "ann", 599), (MONDAY, "bob", 600), (TUESDAY, "bob", 100)]
    sessions += [(TUESDAY, "cy", 700), (NEXT_WEEK, "ann", 3000), (NEXT_WEEK, "dee", 3599)]
    with History(mysql_server.new_store()) as history:
        history.add(
            event("block.break", f"{MONDAY}T10:00", 8, uuid="ann", label="stone", **nether),
            event("block.break", f"{MONDAY}T11:00", 2, uuid="ann", label="dirt", **nether),
            event("block.break", f"{MONDAY}T11:00", 4, uuid="bob", label="stone", world="nether", chunk_x=0, chunk_z=0),
            event("block.break", f"{MONDAY}T23:59", 3, uuid="cy", label="dirt", **nether),
            event("block.break", TUESDAY, 20, uuid="bob", label="dirt", world="end"),
            event("block.break", TUESDAY, 2, label="dirt"),
            event("block.break", NEXT_WEEK, 100, uuid="ann", label="stone"),
            event("block.place", MONDAY, 9),
            event("block.use", MONDAY, 2),
            *(event("player.session", day, seconds, "record", uuid=player) for day, player, seconds in sessions),
            event("http.requests", MONDAY, 3, route="/a", status="200"),
            event("http.requests", MONDAY, 4, route="/a", status="500"),
            event("http.requests", MONDAY, 2, route="/b"),
            event("http.requests", MONDAY, 1, label="plain"),
            event("http.latency", MONDAY, [1, 2, 3], "observe"),
            event("http.latency", TUESDAY, [10], "observe"),
            event("players.online", f"{MONDAY}T10:00", 10, "gauge", server="a"),
            event("players.online", f"{MONDAY}T11:00", 20, "gauge", server="a"),
            event("players.online", f"{MONDAY}T10:00", 5, "gauge", server="b"),
        )
        history.roll_up()
        yield history


def printed_rows(capsys, *arguments):
    assert main([*arguments, "--format", "json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    return [tuple(value[:10] if name == "time" else value for name, value in row.items()) for row in rows]


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe_gives_the_right_answer_in_sql_and_as_a_command(game, title, capsys):
    [sql] = blocks(RECIPES[title], "sql")
    assert printed_rows(capsys, "sql", sql, "--db", game.store.url) == ANSWERS[title]
    for command in blocks(RECIPES[title], "sh"):
        assert printed_rows(capsys, *shlex.split(command)[1:], "--db", game.store.url) == ANSWERS[title]


@pytest.mark.parametrize("page", ["queries.md", "rollups.md"])
def test_the_manuals_commands_and_settings_work(game, page, tmp_path):
    text = (DOCS / page).read_text()
    for command in "".join(blocks(text, "sh")).splitlines():
        assert main([*shlex.split(command)[1:], "--db", game.store.url]) == 0, command
    (tmp_path / "config.toml").write_text("".join(blocks(text, "toml")))
    assert len(load_config(tmp_path / "config.toml").retention) == text.count("[[retention]]")


def test_the_manuals_python_works(game):
    [code] = blocks((DOCS / "queries.md").read_text(), "python")
    names = {}
    exec(code, names)
    assert game.run(names["top_miners"](game.store.url))[0] == {"uuid": "bob", "value": 24}
