"""The manual's links, commands, tables and first steps work as written."""

import json
import re
import shlex
import subprocess
import sys

import pytest
import tomli

from spystats.agent.cli import COMMANDS, build_parser
from spystats.agent.config import ENVIRONMENT, parse_config
from support.agents import spystats
from support.programs import ROOT, program

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines())
    for line in lines:
        if line.startswith("spystats "):
            yield shlex.split(re.split(r" [|>&]+(?: |$)", line)[0], comments=True)[1:]


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_every_command_line_in_the_manual_is_valid_and_every_command_is_in_it():
    parser = build_parser(list(COMMANDS))
    shown = {parser.parse_args(arguments).command for page in PAGES for arguments in commands(page)}
    assert shown == set(COMMANDS)


@pytest.mark.parametrize("name", ["configuration.md", "migrating.md"])
def test_the_toml_examples_are_valid(name, tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "example")
    configs = [parse_config(tomli.loads(block), tmp_path, name) for block in blocks(ROOT / "docs" / name, "toml")]
    assert configs
    assert all(sink.plugin for config in configs for sink in config.sinks)


def test_every_environment_variable_is_documented():
    assert set(ENVIRONMENT) <= set(re.findall(r"SPYSTATS_\w+", (ROOT / "docs/configuration.md").read_text()))


def test_the_readme_works_and_the_metrics_to_alert_on_exist(start_agent, tmp_path):
    agent, readme = start_agent(statsd=True), ROOT / "README.md"
    program("curl", "curl")

    def run(*command):
        here = [part.replace("http://127.0.0.1:8127", agent.url) for part in command]
        return subprocess.run(here, check=True, capture_output=True, text=True, cwd=tmp_path).stdout

    answers = [json.loads(run("sh", "-c", f"no_proxy='*' {line}")) for line in blocks(readme, "sh")[1].splitlines()]
    assert answers == list(map(json.loads, blocks(readme, "json")[0].splitlines()))

    client, plugin = blocks(readme, "python")
    run(sys.executable, "-c", client)
    (tmp_path / "queue_depth.py").write_text(plugin)
    assert "queue.depth" in spystats("test", "queue_depth.py", cwd=tmp_path).stdout

    exposed = set(re.findall(r"^spystats_\w+", agent.get("/metrics").body.decode(), re.MULTILINE))
    assert set(re.findall(r"spystats_\w+", (ROOT / "docs/operations.md").read_text())) <= exposed

    assert agent.stop() == 0
    outputs = [spystats(*arguments, "--format", "csv", cwd=agent.folder).stdout for arguments in commands(readme)]
    assert [re.search(r"eu,4(\.0)?$", output.strip()) is not None for output in outputs] == [True, True]
