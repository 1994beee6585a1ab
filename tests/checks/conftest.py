import pytest

from tests.entries import Entries
from tests.findings import Auditor


@pytest.fixture
def auditor(ledger):
    return Auditor(ledger)


@pytest.fixture
def entries(desk):
    return Entries(desk)
