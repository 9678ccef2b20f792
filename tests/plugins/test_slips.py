"""A plugin author's slips lose no rows, show no secret and hold up nothing else."""

from urllib.parse import quote, urlencode

import msgspec
import pytest

from spystats.sdk import Sampler, Secret, Sink, SpystatsError
from spystats.sdk.blanking import without_secrets
from spystats.sdk.testing import Bench, write
from support.agents import spystats
from support.plugins import collector, sink, write_plugin
from support.ports import free_port
from support.programs import ROOT
from support.waiting import wait_for


def plain_generator(batch):
    yield from batch.rows()


async def async_generator(batch):
    yield batch


@pytest.mark.parametrize("writer", [plain_generator, async_generator])
def test_a_writer_that_yields_has_not_stored_its_batch(writer):
    class Lazy(Sink):
        def open(self):
            yield writer

    bench = Bench()
    bench.out.count("k")
    with pytest.raises(SpystatsError, match="the writer has a `yield`"):
        write(Lazy(), bench.batches())


def test_a_plain_listen_without_a_yield_leaves_the_event_loop_free(make_agent):
    agent = make_agent(collector("endless", timeout=0.5), plugin_dirs=["plugins"])
    source = """
        class Endless(Listener):
            def listen(self, out):
                while True:
                    time.sleep(0.1)
    """
    write_plugin(agent.folder, "endless", source)
    agent.start()
    assert "had not reached its `yield`" in wait_for(lambda: agent.collector("endless")["error"])
    assert "time.sleep(0.1)" in agent.collector("endless")["traceback"]
    assert agent.stop() == 0


class Login(msgspec.Struct):
    password: Secret


class Secretive(Sampler):
    token: Secret
    spares: set[Secret]
    login: Login


def test_secrets_are_blanked_in_urls_sets_and_structs():
    token = "a+b/c d="
    plugin = Secretive(token=token, spares=["spare-one"], login={"password": "hunter2"})
    said = f"/{quote(token)}?{urlencode({'key': token})} spare-one hunter2"
    assert without_secrets(said, plugin) == "/***?key=*** *** ***"


def test_a_backlog_does_not_pass_between_sinks_that_differ_in_a_secret(make_agent):
    agent = make_agent(sink("hook", name="ann", url="hooks/ann-key"), plugin_dirs=["plugins"])
    source = """
        class Hook(Sink):
            url: Secret
            @property
            def destination(self):
                return self.url.reveal()
            def open(self):
                raise ConnectionError
    """
    write_plugin(agent.folder, "hook", source)
    agent.start().post({"key": "k"})
    agent.stop()
    agent.configure(sink("hook", name="bob", url="hooks/bob-key"), plugin_dirs=["plugins"])
    assert {found["name"]: found["backlog_rows"] for found in agent.start().status()["sinks"]} == {"ann": 1, "bob": 0}


def test_the_webhook_example_shows_no_key_of_its_url(start_agent):
    table = sink("webhook", url=f"http://127.0.0.1:{free_port()}/hunter2")
    agent = start_agent(table, plugin_dirs=[str(ROOT / "examples/plugins")])
    agent.post({"key": "k"})
    wait_for(lambda: agent.sink("webhook")["error"])
    assert "hunter2" not in agent.log + spystats("status", "-c", agent.config, "--format", "json").stdout


def test_the_orders_example_counts_an_order_that_commits_late(start_agent, mysql):
    mysql.fetch("CREATE TABLE orders (id INT PRIMARY KEY, country TEXT, amount INT)")
    mysql.fetch("INSERT INTO orders VALUES (1, 'FR', 1), (3, 'FR', 10), (4, 'FR', 100), (5, 'FR', 1000)")
    table = collector("new_orders", url=mysql.url, interval=0.1, page=1, overlap=4)
    agent = start_agent(mysql.sink, table, plugin_dirs=[str(ROOT / "examples/plugins")])
    wait_for(lambda: agent.collector("new_orders")["accepted"] == 8)
    mysql.fetch("INSERT INTO orders VALUES (2, 'FR', 10000)")
    wait_for(lambda: agent.collector("new_orders")["accepted"] == 10)
    assert agent.stop() == 0
    assert mysql.sums() == {"shop.orders": 5, "shop.revenue": 11111}
