from contextlib import ExitStack, closing

import pytest

from support.collecting import Running
from support.web_servers import Site


@pytest.fixture
def running():
    with ExitStack() as stack:
        yield lambda collector, **bench: stack.enter_context(closing(Running(collector, **bench)))


@pytest.fixture
def make_site():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Site(*arguments, **options))


@pytest.fixture
def site(make_site):
    return make_site()
