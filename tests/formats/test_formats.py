"""A database and spool from each released format still open whole."""

import shutil
from pathlib import Path

import pytest

from spystats.client import Client
from support.formats import Company

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/spool.db"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_stored_data_opens_whole(make_agent, store, release):
    if store.dialect == "sqlite":
        shutil.copy(release / "stats.db", store.path)
    else:
        for statement in (release / "mysql.sql").read_text().split(";\n")[:-1]:
            store.fetch(statement)
    assert store.sums()["hits"] == 1
    assert "expired" not in store.sums()
    agent = make_agent(store.sink + 'name = "main"')
    agent.state_dir.mkdir()
    shutil.copy(release / "spool.db", agent.state_dir)
    agent.start()

    def ask(query):
        return [tuple(row.values()) for row in agent.get(f"/v1/query?fresh=true&key={query}").json]

    assert ask("hits&by=uuid,world,part") == [("ann", "村", str(part), part) for part in (3, 2, 1)]
    assert ask("depth&agg=last") == ask("login") == ask("expired") == [(6,)]
    assert (ask("bytes"), ask("seen"), ask("rtt&agg=count")) == ([(200,)], [(4,)], [(30,)])
    assert ask("rtt&agg=p50")[0][0] == pytest.approx(24, rel=0.01)
    if release.name != "v1":
        assert (ask("wide"), ask("slow&agg=sum")) == ([(2200,)], [(5500,)])
    with Client(agent.url) as stats:
        acme = Company.using(stats)("acme")
        assert (acme.users.get(), acme.tickets.total(), sorted(acme.tags())) == (6, 6, ["part1", "part2", "part3"])
    assert agent.status()["spool"]["damaged_files"] == []
