import pytest

from support.history import History


@pytest.fixture
def history(store):
    with History(store) as opened:
        yield opened
