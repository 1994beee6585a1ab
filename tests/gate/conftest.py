import pytest

from tests.desks import Desk


@pytest.fixture
def desk(ledger, tmp_path):
    """A ledger under the usual policy, with a folder for an agent to work in."""
    made = Desk(ledger, tmp_path / "work")
    made.activate()
    return made
