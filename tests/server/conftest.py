import pytest

from tests.servers import serving


@pytest.fixture
def server(desk):
    with serving(desk.ledger) as running:
        yield running
