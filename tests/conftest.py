import itertools
import os
import signal

import pytest

from support.agents import Agent
from support.mysql_server import MysqlServer, server_program
from support.stores import SqliteStore


def pytest_addoption(parser):
    parser.addoption("--server", choices=["mariadb", "mysql"], default="mariadb", help="mysql runs only database tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "mysql_only: needs MySQL 8.4, so runs under `make test-mysql`")
    for name in [name for name in os.environ if name.startswith("SPYSTATS_") and name != "SPYSTATS_TOOLS"]:
        del os.environ[name]
    # A suite started in the background ignores Ctrl-C, and so would the processes that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Here the message about an install is seen, and no test's time limit runs.
    server_program(config.option.server)


def pytest_collection_modifyitems(config, items):
    def belongs(item):
        if config.option.server == "mariadb":
            return not item.get_closest_marker("mysql_only")
        on_mysql = hasattr(item, "callspec") and "mysql" in item.callspec.params.values()
        return on_mysql or "flavour" in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.fixture(scope="session")
def flavour(request):
    return request.config.option.server


@pytest.fixture(scope="session")
def mysql_server(flavour):
    """Shared by many tests, so leave its global settings alone."""
    with MysqlServer(flavour) as server:
        yield server


@pytest.fixture(scope="module")
def _module_server(flavour):
    with MysqlServer(flavour) as server:
        yield server


@pytest.fixture
def own_server(_module_server):
    """A server that a test may kill or reconfigure."""
    yield _module_server
    _module_server.kill()
    _module_server.options.clear()
    _module_server.start()


@pytest.fixture
def mysql(mysql_server):
    return mysql_server.new_store()


@pytest.fixture
def sqlite(tmp_path):
    return SqliteStore(tmp_path / "stats.db")


@pytest.fixture(params=["sqlite", "mysql"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def make_agent(tmp_path):
    """Makes agents that are not yet started, and kills them after the test."""
    agents, numbers = [], itertools.count(1)

    def make(*tables, **settings):
        agents.append(Agent(tmp_path / f"agent{next(numbers)}", *tables, **settings))
        return agents[-1]

    yield make
    for agent in agents:
        agent.kill()
        if agent.process:
            print(agent.log[-6000:])


@pytest.fixture
def start_agent(make_agent):
    return lambda *tables, **settings: make_agent(*tables, **settings).start()
