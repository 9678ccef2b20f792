"""The OpenAPI description and the manual, against the routes and their real replies."""

import json
import re
import subprocess

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from spystats.agent.http.server import ROUTES
from spystats.query import Query
from spystats.sdk.events import Event
from support.agents import Agent
from support.programs import ROOT, program

MANUAL = (ROOT / "docs/http.md").read_text()
NO_TOKEN = {"Authorization": ""}

# The method, address, body, headers and status. Earlier requests prepare for later ones.
EXCHANGES = [
    ("POST", "/v1/events", '[{"key": "a", "world": "w", "tags": {"t": 1}}, {}]', {"Idempotency-Key": "1"}, 200),
    ("POST", "/v1/events", '{"key": "b"}', {"Idempotency-Key": "1"}, 422),
    ("POST", "/v1/events", "{", {}, 400),
    ("POST", "/v1/events", "not gzip", {"Content-Encoding": "gzip"}, 400),
    ("POST", "/v1/events", " " * 2000, {}, 413),
    ("POST", "/v1/events", "{}", NO_TOKEN, 401),
    ("POST", "/v1/batches", "", {}, 400),
    ("POST", "/v1/reads?fresh=true", '{"read": "ids", "kind": "page"}', {}, 200),
    ("POST", "/v1/reads", "{}", {}, 400),
    ("GET", "/v1/query?key=a&by=world,uuid&every=day&fresh=true", None, {}, 200),
    ("GET", "/v1/query?key=a&distribution=world", None, {}, 200),
    ("GET", "/v1/query?key=a&explain=true", None, {}, 200),
    ("GET", "/v1/query?key=a&format=csv", None, {}, 200),
    ("GET", "/v1/query", None, {}, 400),
    ("GET", "/v1/query?key=unknown", None, {}, 404),
    ("GET", "/v1/query?key=a&agg=distinct", None, {}, 422),
    ("POST", "/v1/query", "key=a", {}, 200),
    ("GET", "/v1/keys?search=a&order=busiest&limit=1&fresh=true", None, {}, 200),
    ("GET", "/v1/keys?key=a", None, {}, 200),
    ("GET", "/v1/keys?key=unknown", None, {}, 404),
    ("GET", "/v1/keys?limit=0", None, {}, 400),
    ("GET", "/v1/status", None, {}, 200),
    ("GET", "/v1/openapi.json", None, {}, 200),
    ("GET", "/metrics", None, {}, 200),
    ("GET", "/healthz", None, NO_TOKEN, 200),
    ("GET", "/readyz", None, NO_TOKEN, 200),
    ("GET", "/", None, NO_TOKEN, 200),
    ("GET", "/static/main.js", None, NO_TOKEN, 200),
    ("GET", "/static/missing.js", None, NO_TOKEN, 404),
]


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    http = {"token": "t", "max_body": "1KB"}
    started = Agent(tmp_path_factory.mktemp("openapi"), '[[collectors]]\ntype = "system"', http=http).start()
    yield started
    started.kill()


@pytest.fixture(scope="module")
def description(agent):
    return agent.get("/v1/openapi.json").json


def operations(description):
    paths = description["paths"].items()
    return {(method.upper(), path): operation for path, methods in paths for method, operation in methods.items()}


def test_the_description_is_valid_and_has_exactly_the_agents_routes(description):
    validate(description)
    assert set(operations(description)) == {(route.method, re.sub(r":.*\}", "}", route.path)) for route in ROUTES}


def test_the_description_has_exactly_the_fields_that_the_agent_reads(description):
    parameters = {each["name"] for each in description["paths"]["/v1/query"]["get"]["parameters"]}
    assert parameters == {"key", "format", *Query.__struct_fields__} - {"keys"}
    assert set(description["components"]["schemas"]["Event"]["properties"]) == set(Event.__struct_fields__)


def test_real_replies_are_as_described(agent, description):
    untried = set(described := operations(description))
    for method, address, body, headers, status in EXCHANGES:
        route = method, re.sub(r"^/static/.*", "/static/{name}", address.partition("?")[0])
        untried.discard(route)
        reply = agent.request(method, address, body, headers)
        assert reply.status == status, (address, reply.body)
        response = described[route]["responses"][str(status)]
        response = description["components"]["responses"].get(response.get("$ref", "").rpartition("/")[2], response)
        content = response["content"].get("*/*") or response["content"][reply.headers.get_content_type()]
        if reply.headers.get_content_type() == "application/json":
            Draft202012Validator({**content["schema"], "components": description["components"]}).validate(reply.json)
    assert untried == set()


def test_the_manual_names_every_route_parameter_field_and_status(description):
    wanted = {f"`{field}`" for field in description["components"]["schemas"]["Event"]["properties"]}
    for (method, path), operation in operations(description).items():
        wanted |= {f"`{method} {path}`", *(f"| {status} |" for status in operation["responses"])}
        wanted |= {f"`{each['name']}`" for each in operation.get("parameters", []) if each["in"] == "query"}
    assert {text for text in wanted if text not in MANUAL} == set()


def test_the_manuals_commands_print_what_it_says(start_agent):
    agent = start_agent()
    program("curl", "curl")
    examples = re.findall(r"^\$ (curl .*)\n(.*)", MANUAL, re.MULTILINE)
    assert examples
    for command, printed in examples:
        done = subprocess.run(command.replace("8127", str(agent.port)), shell=True, capture_output=True)
        assert json.loads(done.stdout) == json.loads(printed)
