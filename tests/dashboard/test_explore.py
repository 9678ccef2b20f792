"""The page in a real browser, on events sent to a real agent."""

import csv
import re
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlencode

import pytest
from playwright.sync_api import expect

from support.agents import Agent
from support.waiting import wait_for

T0 = int(time.time()) // 3600 * 3600 - 3 * 3600
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
ODD_LABELS = [MARKUP, "a,b", "a", "st*", "stone", "null", "=1+1", "it's \\ 100%", "{x}", "é #?&", None]


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def events():
    def mined(value, minute, label, world, uuid, x, z):
        where = {"label": label, "world": world, "uuid": uuid, "chunk_x": x, "chunk_z": z}
        return {"key": "mined", "value": value, "time": T0 + 60 * minute, **where}

    yield mined(1000, 0, "stone", "overworld", "ann", 0, 0)
    yield mined(200, 30, "stone", "nether", "bob", 4, -2)
    yield mined(50, 30, "dirt", "overworld", "bob", -4, 2)
    yield mined(7, 59, "dirt", "overworld", "cy", 0, 0)
    for index, label in enumerate(ODD_LABELS):
        yield {"key": "odd", "value": 2**index, "label": label, "time": T0}
    yield {"key": MARKUP, "tags": {MARKUP: "x"}, "time": T0}
    for value in range(1, 101):
        yield {"key": "took", "kind": "observe", "value": value, "tags": {"route": "/a"}, "time": T0 + value}
    yield {"key": "took", "kind": "observe", "value": 900, "tags": {"route": "/b"}, "time": T0}
    for value in [*range(100, 400), 1_000_000]:
        yield {"key": "session", "kind": "record", "value": value, "time": T0}
    yield {"key": "login", "kind": "record", "uuid": "ann", "time": T0}
    yield from ({"key": "seen", "kind": "distinct", "value": at % 3, "time": T0 + 60 * at} for at in range(9))
    yield from ({"key": "level", "kind": "gauge", "value": value, "time": T0 + 60 * value} for value in (1, 2, 9))
    yield from ({"key": f"many.{index:03}", "time": T0} for index in range(150))
    yield {"key": "old", "value": 5, "time": T0 - 40 * 86_400}


@pytest.fixture(scope="module")
def agent(mysql_server, tmp_path_factory):
    started = Agent(tmp_path_factory.mktemp("explore"), mysql_server.new_store().sink).start()
    try:
        assert started.post(list(events())).json["rejected"] == []
        wait_for(lambda: started.status()["events"]["pending"] == 0)
        yield started
    finally:
        started.kill()


@pytest.fixture
def explore(agent, tab):
    def open_key(key, **options):
        query = urlencode({"key": key, "since": stamp(T0), "until": stamp(T0 + 3600), **options})
        return tab.open(f"{agent.url}/#/explore?{query}")

    return open_key


def figures(page):
    return page.locator(".figures dd")


def ranking(page):
    return page.get_by_role("region", name="Ranking")


def expect_ranking(page, values):
    expect(ranking(page).get_by_role("link")).to_have_text(list(values))
    expect(ranking(page).locator("td.number:not(.muted)")).to_have_text(list(values.values()))


def options_of(page):
    return parse_qs(page.url.partition("?")[2])


def read_chart(page, *keys):
    """The tooltip's words after some keys are pressed on the chart."""
    expect(page.locator("chart-frame canvas")).to_be_visible()
    for key in keys:
        page.locator("chart-frame").press(key)
    return " ".join(page.locator(".tooltip").inner_text().split())


def test_drilling_in_narrows_the_numbers_and_the_address_holds_each_step(explore, tab, agent):
    page = explore("mined")
    expect(figures(page)).to_have_text("1,257")
    expect_ranking(page, {"stone": "1,200", "dirt": "57"})
    ranking(page).get_by_role("cell", name="1,200").click()
    expect_ranking(page, {"overworld": "1,000", "nether": "200"})
    ranking(page).get_by_role("link", name="nether").press("Enter")
    expect_ranking(page, {"bob": "200"})

    page.reload()
    expect_ranking(page, {"bob": "200"})
    expect(page.locator(".chip > span")).to_have_text(["label is stone", "world is nether"])
    page.go_back()
    expect(figures(page)).to_have_text("1,200")
    page.get_by_role("link", name="Remove the filter label is stone").click()
    expect(figures(page)).to_have_text("1,257")
    assert [url for url in tab.requests if not url.startswith(agent.url)] == []


def test_the_controls_change_the_question_and_keep_the_focus(explore):
    page = explore("mined")
    page.get_by_label("Group by").focus()
    page.get_by_label("Group by").select_option("uuid")
    expect_ranking(page, {"ann": "1,000", "bob": "250", "cy": "7"})
    expect(page.get_by_label("Group by")).to_be_focused()

    page.get_by_role("button", name="+ Filter").click()
    page.get_by_label("Relation").select_option("is not")
    page.get_by_label("Value", exact=True).fill("sto*")
    page.keyboard.press("Enter")
    expect_ranking(page, {"bob": "50", "cy": "7"})

    page.get_by_label("Aggregation").select_option("Distinct uuid")
    expect(figures(page)).to_have_text("2")
    page.get_by_label("To", exact=True).fill(stamp(T0 + 45 * 60)[:16])
    page.keyboard.press("Enter")
    expect(figures(page)).to_have_text("1")
    page.get_by_label("Range").select_option("Last 15 minutes")
    expect(page.get_by_text("No rows in this range match the filters.")).to_be_visible()


def test_the_chart_holds_each_step_and_dragging_zooms(explore):
    page = explore("mined", every="15m")
    assert read_chart(page, "Home").endswith(":00 stone 1,000 dirt 0")
    assert read_chart(page, "ArrowRight").endswith(":30 stone 200 dirt 50")
    assert read_chart(page, "End").endswith(":45 stone 0 dirt 7")

    box = page.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.3, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.7, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(figures(page)).to_have_text("250")
    assert options_of(page) == {"key": ["mined"], "since": [stamp(T0 + 900)], "until": [stamp(T0 + 2700)]}


def test_days_follow_the_browsers_time_zone(agent, new_tab):
    page = new_tab(timezone_id="Asia/Kolkata").open(f"{agent.url}/#/explore?key=odd&since=7d&every=1d&by=[]")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the chart as CSV").click()
    assert download.value.path().read_text().splitlines()[1].endswith("T00:00:00+05:30,2047")


def test_any_label_shows_as_text_and_drills_into_only_itself(explore):
    page = explore("odd")
    names = [label or "(none)" for label in ODD_LABELS]
    expect(ranking(page).get_by_role("link")).to_have_text(names[::-1])
    assert read_chart(page, "Home").endswith("All others 15")
    for index, name in enumerate(names):
        ranking(page).get_by_role("link", name=name, exact=True).click()
        expect(figures(page)).to_have_text(f"{2**index:,}")
        expect(page.locator(".chip > span")).to_have_text(f"label is {name}")
        assert page.locator("main img, main b").count() == 0
        page.go_back()


def test_markup_in_a_key_or_a_tags_name_shows_as_text(explore):
    page = explore(MARKUP, sql=1)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect_ranking(page, {"x": "1"})
    assert page.locator("main img, main b").count() == 0


def test_csv_holds_every_group_with_formulas_as_text(explore):
    page = explore("odd")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the table as CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        values = {row["label"]: float(row["value"]) for row in csv.DictReader(file)}
    assert download.value.suggested_filename == "odd.csv"
    assert (len(values), sum(values.values()), values["a,b"], values[MARKUP]) == (11, 2047, 2, 1)
    assert "=1+1" not in values


def test_the_sql_shown_is_the_apis_explanation(explore, agent):
    page = explore("mined", where="world=nether")
    page.get_by_role("button", name="Show SQL").click()
    expect(page.get_by_role("region", name="SQL").locator("pre").last).to_contain_text(
        re.compile("SELECT.*'nether'", re.S)
    )


@pytest.mark.parametrize(("key", "value"), [("level", "4"), ("seen", "3"), ("login", "1"), ("took", "58.91")])
def test_each_kind_opens_on_the_aggregation_that_suits_it(explore, key, value):
    expect(figures(explore(key))).to_have_text(value)


def test_percentiles_cover_the_whole_range_and_each_group(explore):
    page = explore("took")
    page.get_by_role("link", name="Percentiles").click()
    expect(figures(page)).to_have_count(3)
    assert [float(text) for text in figures(page).all_inner_texts()] == pytest.approx([51, 96, 100], rel=0.01)
    cells = [float(text) for text in ranking(page).locator("td.number").all_inner_texts()]
    assert cells == pytest.approx([900, 900, 900, 50, 95, 99], rel=0.01)


def test_a_histogram_keeps_its_outliers_in_one_bin(explore):
    page = explore("session", show="histogram")
    expect(figures(page)).to_have_text("301")
    rows = [row.split("\t")[:2] for row in page.locator("tbody tr").all_inner_texts()]
    assert rows == [*([f"{low} – {low + 10}", "10"] for low in range(100, 400, 10)), ["400 or more", "1"]]
    assert read_chart(page, "End") == "400 or more Values 1"


def test_a_histogram_of_a_count_shows_the_sums_per_player(explore):
    page = explore("mined", show="histogram")
    expect(page.locator("tbody td:first-child")).to_have_text(["0 – 50", "250 – 300", "1,000 – 1,050"])


def test_the_heat_map_names_a_chunk_and_drills_into_it(explore):
    page = explore("mined", show="map")
    expect_ranking(page, {"0, 0": "1,007", "4, -2": "200", "-4, 2": "50"})
    box = page.locator("chart-frame canvas").bounding_box()
    # The plot's middle, then four cells of 36 pixels to the east and two to the north.
    spot = {"x": box["width"] / 2 + 18 + 4 * 36, "y": box["height"] / 2 - 10 - 2 * 36}
    page.locator("chart-frame canvas").hover(position=spot)
    expect(page.locator(".tooltip")).to_have_text("Chunk 4, -2Sum200")
    page.locator("chart-frame canvas").click(position=spot)
    expect_ranking(page, {"stone": "200"})


def test_a_key_is_found_with_the_keyboard_alone(explore):
    page = explore("mined")
    keys = page.get_by_role("navigation", name="Keys")
    expect(keys).to_contain_text("The first 100")
    page.keyboard.type("/many.14")
    expect(keys.get_by_role("link")).to_have_count(10)
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("many.141")
    page.keyboard.type("/took\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("took")
    assert options_of(page)["since"] == [stamp(T0)]


def test_an_empty_range_leads_to_the_keys_latest_day(explore):
    page = explore("old")
    page.get_by_role("link", name="Go to its latest day").click()
    expect(figures(page)).to_have_text("5")


@pytest.mark.parametrize(
    ("key", "options", "words"),
    [
        ("minde", {}, "No such key.*mined"),
        ("mined", {"agg": "median-ish"}, "median-ish"),
        ("mined", {"since": "soon"}, "“soon” is neither"),
        ("mined", {"until": stamp(T0 - 1)}, "must end after"),
        ("mined", {"where": "{"}, "not valid JSON"),
    ],
)
def test_a_wrong_address_gets_a_plain_message(explore, tab, key, options, words):
    expect(explore(key, **options).locator("main").get_by_role("alert")).to_contain_text(re.compile(words))
    tab.errors[:] = [error for error in tab.errors if "Failed to load resource" not in error]


def test_every_view_fits_a_phone(agent, new_tab):
    phone = new_tab(viewport={"width": 360, "height": 700}, color_scheme="dark")
    explored = ["key=odd&sql=1", urlencode({"key": MARKUP}), "key=took&show=percentiles", "key=mined&show=map", ""]
    for view in ["overview?", "health?", *(f"explore?{options}&" for options in explored)]:
        page = phone.open(f"{agent.url}/#/{view}since={stamp(T0)}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_the_theme_follows_the_system_until_it_is_chosen(agent, new_tab):
    page = new_tab(color_scheme="dark").open(f"{agent.url}/#/health")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")
