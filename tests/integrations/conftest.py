import pytest

from tests.desks import Desk


@pytest.fixture(autouse=True)
def _no_host_of_the_developer(monkeypatch):
    for name in ("TRACEPARENT", "CLAUDE_CODE_ENTRYPOINT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def desk(ledger, tmp_path):
    desk = Desk(ledger, tmp_path / "work")
    desk.activate()
    return desk
