import pytest

from tests.entries import Entries


@pytest.fixture
def entries(desk):
    return Entries(desk)
