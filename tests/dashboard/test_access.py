import pytest

from spystats.agent.http.server import ROUTES
from support.agents import Agent

EVENT = {"key": "guarded"}


@pytest.fixture(scope="module")
def agents(tmp_path_factory):
    settings = {"open": {"allowed_hosts": ["Stats.Example"]}, "guarded": {"token": "sésame?"}}
    made = {name: Agent(tmp_path_factory.mktemp(name), http=http) for name, http in settings.items()}
    try:
        for agent in made.values():
            agent.token = None
            agent.start()
        yield made
    finally:
        for agent in made.values():
            agent.kill()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "stats.example", "Origin": "https://stats.example"}, 200),
        ({"Sec-Fetch-Site": "none"}, 200),
        # Through a proxy that rewrites Host.
        ({"Origin": "https://stats.example", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "0.0.0.0:9"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
    ids=str,
)
def test_without_a_token_only_other_sites_are_refused(agents, headers, status):
    agent = agents["open"]
    before = agent.status()["events"]["received"]
    assert (agent.post(EVENT, headers).status, agent.get("/v1/status", headers).status) == (status, status)
    assert agent.status()["events"]["received"] - before == (status == 200)


@pytest.mark.parametrize(
    ("authorization", "status"),
    [
        ("Bearer sésame?".encode(), 200),
        ("bearer sésame?".encode(), 200),
        ("Bearer sésame".encode(), 401),
        ("Bearer sésame".encode() + b"\xff", 401),
        ("Basic sésame?".encode(), 401),
        (b"", 401),
    ],
)
def test_the_token_must_match_exactly(agents, authorization, status):
    assert agents["guarded"].post(EVENT, {"Authorization": authorization}).status == status


def test_only_probes_and_the_pages_files_need_no_token(agents):
    agent = agents["guarded"]
    public = {route.path for route in ROUTES if agent.request(route.method, route.path).status != 401}
    assert public == {"/healthz", "/readyz", "/", "/static/{name:.+}"}


@pytest.mark.parametrize("path", ["../cli.py", "%2e%2e/cli.py", "..%2fcli.py", "../v1/status", "vendor", "missing.js"])
def test_the_static_route_serves_nothing_but_the_pages_files(agents, path):
    assert agents["guarded"].get(f"/static/{path}").status == 404


def test_the_page_may_load_only_from_the_agent_and_may_not_be_framed(agents):
    headers = agents["open"].get("/").headers
    policy = dict(rule.split(" ", 1) for rule in headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}


def test_files_are_checked_for_changes_but_not_sent_twice(agents):
    first = agents["open"].get("/static/main.js")
    assert (first.status, first.headers["Cache-Control"]) == (200, "no-cache")
    assert agents["open"].get("/static/main.js", {"If-None-Match": first.headers["ETag"]}).status == 304
