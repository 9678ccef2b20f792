from contextlib import ExitStack, closing

import pytest

from support.collecting import Running
from support.log_folders import Logs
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


@pytest.fixture
def logs(tmp_path, running):
    return Logs(tmp_path, running)


@pytest.fixture(params=["app.log", "app*"])
def started(request, logs):
    """With a glob that leaves out rotated files, and with one that finds them."""
    logs.log.touch()
    logs.start(request.param)
    logs.write()
    logs.check()
    return logs
