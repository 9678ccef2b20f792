import pytest

from support.browsers import Tab, chromium


@pytest.fixture(scope="module")
def browser():
    # `rebound.test` stands for another site's name that has been pointed at loopback.
    with chromium("--host-resolver-rules=MAP rebound.test 127.0.0.1") as started:
        yield started


@pytest.fixture
def new_tab(browser):
    """A test fails if its page logs an error that the test doesn't take out of `errors`."""
    tabs = []

    def make(**options):
        tabs.append(Tab(browser, **options))
        return tabs[-1]

    yield make
    errors = [error for tab in tabs for error in tab.errors]
    for tab in tabs:
        tab.close()
    assert errors == []


@pytest.fixture
def tab(new_tab):
    return new_tab()
