"""The page beside an agent that is new, guarded, behind a proxy or in trouble."""

import re
import subprocess
from contextlib import contextmanager, suppress
from urllib.request import urlopen

from playwright.sync_api import expect

from support.ports import free_port
from support.programs import ROOT, program
from support.waiting import wait_for

SYSTEM = '[[collectors]]\ntype = "system"\ninterval = "1s"\n'
BROKEN = """
from spystats.sdk import Sampler

class Broken(Sampler):
    def sample(self, out):
        raise ValueError("<b>no luck</b>")
"""


def forgive_failed_requests(tab):
    tab.errors[:] = [error for error in tab.errors if "Failed to load resource" not in error]


def test_a_new_user_sees_the_host_and_then_the_event_that_the_page_told_them_to_send(start_agent, tab):
    agent = start_agent(SYSTEM, window="1d")
    page = tab.open(agent.url)
    expect(page.get_by_role("region", name="Memory", exact=True).locator("dd")).to_have_text(re.compile(r"^[\d.]+%"))
    program("curl", "curl")
    subprocess.run(page.locator("pre").inner_text(), shell=True, check=True)
    expect(page.get_by_role("region", name="Busiest keys").get_by_role("link")).to_have_text(["All keys", "shop.sale"])


def test_the_chart_is_live_and_soon_stops_sealing_windows_early(start_agent, tab):
    agent = start_agent(window="10m")
    agent.post({"key": "sale", "value": 3})
    tab.page.clock.install()
    page = tab.open(f"{agent.url}/#/explore?key=sale")
    expect(page.locator(".figures dd")).to_have_text("3")
    agent.post({"key": "sale", "value": 4})

    def poll():
        page.clock.fast_forward(60_000)
        return [url for url in tab.requests if "keys?key=sale" in url]

    wait_for(lambda: poll() and page.locator(".figures dd").inner_text() == "7")
    wait_for(lambda: len(poll()) >= 7)
    assert not any("fresh" in url for url in poll()[4:])


@contextmanager
def nginx(folder, agent):
    """With the manual's own lines."""
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/dashboard.md").read_text(), re.S)[1]
    port = free_port()
    paths = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen 127.0.0.1:{port}; {location.replace('8127', str(agent.port))} }}"
    config = folder / "nginx.conf"
    config.write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} {server} }}"
    )
    with subprocess.Popen([program("nginx", "nginx-light"), "-e", "stderr", "-c", config]) as process:

        def answers():
            with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/stats/healthz"):
                return True

        try:
            wait_for(answers)
            yield f"http://127.0.0.1:{port}/stats"
        finally:
            process.kill()


def test_the_page_asks_for_the_token_under_a_proxys_prefix(start_agent, tab, tmp_path):
    agent = start_agent(http={"token": "open-sesame"})
    agent.post({"key": "sale", "value": 42})
    with nginx(tmp_path, agent) as url:
        page = tab.open(f"{url}#/explore?key=sale")
        assert tab.errors == []
        page.get_by_label("Token").fill("wrong €")
        page.keyboard.press("Enter")
        expect(page.get_by_text("The agent refused that token.")).to_be_visible()
        forgive_failed_requests(tab)
        page.get_by_label("Token").fill("open-sesame")
        page.keyboard.press("Enter")
        expect(page.locator(".figures dd")).to_have_text("42")
        page.reload()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the chart as CSV").click()
        assert download.value.path().read_text().strip().endswith(",42")
        assert [sent for sent in tab.requests if not sent.startswith((url, "blob:")) or "sesame" in sent] == []

        agent.kill()
        page.get_by_role("link", name="Health").click()
        expect(page.get_by_text("A proxy answered with status 502.")).to_be_visible()
        page.close()
    forgive_failed_requests(tab)


def test_a_page_on_another_site_can_neither_post_nor_read(start_agent, tab):
    agent, other = start_agent(), start_agent()
    attempt = """async (url) => {
        await fetch(`${url}/v1/events`, {method: "POST", mode: "no-cors", body: '{"key": "forged"}'}).catch(() => {});
        return fetch(`${url}/v1/status`).then((response) => response.status, () => "blocked");
    }"""
    page = tab.page
    # A probe's page has no content security policy, so it can stand for any site.
    for site in (other.url, f"http://localhost:{other.port}"):
        page.goto(f"{site}/healthz")
        assert page.evaluate(attempt, agent.url) == "blocked"
    rebound = f"http://rebound.test:{agent.port}"
    page.goto(f"{rebound}/healthz")
    assert page.evaluate(attempt, rebound) == 403
    assert agent.status()["events"]["received"] == 0

    page.goto(f"{agent.url}/healthz")
    assert (page.evaluate(attempt, agent.url), agent.status()["events"]["received"]) == (200, 1)
    expect(tab.open(rebound).get_by_text("is not among [http] allowed_hosts")).to_be_visible()
    page.close()
    tab.errors.clear()


def test_health_shows_a_broken_collector_and_what_was_turned_away(start_agent, tab, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN)
    agent = start_agent('[[collectors]]\ntype = "broken"\n', plugin_dirs=[str(tmp_path)], http={"max_body": "1KB"})
    agent.post([{"key": "good"}, {"key": "good"}, {"key": "bad", "value": "many"}])
    agent.post(b" " * 2000)
    wait_for(lambda: agent.status()["events"]["stored"] == 2)
    page = tab.open(f"{agent.url}/#/health")
    counts = page.get_by_role("region", name="Events").locator("dd:first-of-type")
    expect(counts).to_have_text(["3", "2", "0", "1", "0"])
    collectors = page.get_by_role("region", name="Collectors")
    expect(collectors).to_contain_text("<b>no luck</b>")
    expect(collectors).to_contain_text(re.compile("Last rejected: .*must be a number"))
    expect(page.get_by_role("region", name="Drops by cause")).to_contain_text("Turned away: too large1 request")
    expect(page.get_by_role("img", name="1 problem")).to_be_visible()

    collectors.get_by_text("Traceback", exact=True).click()
    agent.post({"key": "good"})
    expect(counts.first).to_have_text("4")
    expect(collectors.get_by_text("broken.py")).to_be_visible()


def test_an_outage_is_explained_and_the_page_recovers_by_itself(start_agent, own_server, tab):
    agent = start_agent(own_server.new_store().sink)
    agent.post({"key": "sale", "value": 3})
    tab.page.clock.install()
    page = tab.open(f"{agent.url}/#/explore?key=sale")
    expect(page.locator(".figures dd")).to_have_text("3")

    def soon(text, where="body"):
        wait_for(lambda: page.clock.fast_forward(300_000) or text in page.locator(where).all_inner_texts()[0], 60, text)

    own_server.kill()
    agent.post({"key": "sale", "value": 4})
    soon("The database can't be read, so these figures may be old")
    expect(page.locator(".figures dd")).to_have_text("3")
    wait_for(lambda: agent.sink("mysql")["state"] == "failing")
    page.get_by_role("link", name="Health").click()
    expect(page.get_by_role("region", name="Sinks")).to_contain_text(re.compile("failing.*1 row"))
    page.go_back()
    expect(page.get_by_text("The agent keeps new events on disk")).to_be_visible()

    own_server.start()
    soon("Sum\n7", ".result")
    agent.kill()
    soon("The agent can't be reached")
    page.close()
    forgive_failed_requests(tab)
