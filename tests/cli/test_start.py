"""What the commands that people wait for must not import. Each costs a bare start or more."""

import subprocess
import sys

import pytest

from tests import commands
from tests.desks import SEND

HEAVY = {
    *("pydantic", "cryptography", "yaml", "rich", "duckdb", "pyarrow", "tree_sitter", "ssl"),
    *("ledger.events.registry", "ledger.classifier", "ledger.gate.gate"),
}
REPORT = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"


@pytest.fixture
def imported(desk):
    desk.activate()
    desk.propose(SEND)

    def run(*words):
        with commands.start(
            *words, "--ledger", desk.ledger.location, first=REPORT, cold=True
        ) as process:
            out, err = process.communicate()
        assert process.returncode == 0, err
        return out.decode(), set(err.decode().split())

    return run


@pytest.mark.parametrize("form", ["table", "json"])
def test_listing_new_requests_loads_nothing_heavy(imported, form):
    out, modules = imported("approvals", "list", "--format", form)

    assert "send_email" in out
    assert not modules & HEAVY
    assert "ledger_app.cli.query" not in modules


def test_listing_after_verdicts_and_starts_loads_nothing_heavy(desk, imported):
    used, granted, rejected = (desk.propose(SEND, actor=name).call_id for name in "abc")
    desk.approvals.grant(used, who="grace")
    desk.calls.start(used, tool=SEND["tool"], args=SEND["args"])
    desk.approvals.grant(granted, who="grace")
    desk.approvals.reject(rejected, who="grace")
    out, modules = imported("approvals", "list", "--all")

    statuses = [line.split()[1] for line in out.splitlines()[2:]]
    assert statuses == ["pending", "used", "granted", "rejected"]
    assert not modules & HEAVY


def test_checking_a_current_cache_loads_no_model_or_classifier(desk, imported):
    desk.approvals.grant(desk.propose(SEND, actor="a").call_id, who="grace")
    imported("approvals", "list")
    imported("check")
    out, modules = imported("check")

    assert "replay_equivalence" in out
    assert not modules & {"pydantic", "pyarrow.compute", "ledger.classifier"}


def test_a_query_of_a_current_mirror_loads_only_duckdb(desk, imported):
    desk.ask("SELECT 1")
    out, modules = imported("sql", "SELECT tool, count(*) FROM tool_calls GROUP BY tool")

    assert "send_email" in out
    assert modules & HEAVY == {"duckdb"}


def test_a_log_gives_its_size_root_and_erasures_with_nothing_heavy(desk):
    desk.propose(SEND, session_id="s")
    desk.ledger.erasure.erase(session=["s"], who="root", reason="asked")
    program = f"""{REPORT}
from ledger.log.erased import Erased
from ledger.log.location import locate
import projections, queries
with locate(sys.argv[1]).open(read_only=True) as log:
    assert log.root(log.size()) and Erased(log).latest_within(1, log.size())
"""
    command = [sys.executable, "-c", program, desk.ledger.location]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "ledger.log.application" in ran.stderr
    assert not set(ran.stderr.split()) & HEAVY
