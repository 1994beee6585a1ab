"""A governed ledger, and the calls that tests make to it."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml

from ledger import Refused
from tests.histories import ask

POLICY = {
    "schema": "agent.guard-policy.v1",
    "protected_paths": ["skills"],
    "hard_deny_tools": ["plugin_manage"],
    "rules": {
        "low": "allow",
        "medium": "audit",
        "high": "require_approval",
        "critical": "require_approval",
        "unknown": "require_approval",
    },
}
READ = {"tool": "read_file", "args": {"path": "notes.txt"}}
WRITE = {"tool": "write_file", "args": {"path": "notes.txt", "content": "x"}}
SEND = {"tool": "send_email", "args": {"to": "ada@example.com", "amount": 10}}
PROTECTED = {"tool": "write_file", "args": {"path": "skills/a.md", "content": "x"}}


class Desk:
    def __init__(self, ledger, work):
        self.ledger, self.work = ledger, work
        self.calls, self.approvals = ledger.calls, ledger.approvals
        self.skew = timedelta()
        ledger._log.recorder.clock = lambda: datetime.now(UTC) + self.skew
        (work / "skills").mkdir(parents=True, exist_ok=True)

    def activate(self, **changes):
        path = self.work / "policy.yaml"
        path.write_text(yaml.safe_dump(POLICY | changes))
        return self.ledger.policy.activate(path, who="root", root=self.work)

    def request(self, call, **fields):
        return {"actor": "bot", "on_behalf_of": "ada", "workdir": str(self.work), **call, **fields}

    def propose(self, call, **fields):
        return self.calls.propose(self.request(call, **fields))

    def granted(self, call=SEND, **fields):
        call_id = self.propose(call, **fields).call_id
        self.approvals.grant(call_id, who="grace")
        return call_id

    def started(self, call=WRITE, **fields):
        return self.calls.attempt(self.request(call, **fields)).call_id

    def ask(self, query, **options):
        return ask(self.ledger, query, **options)


def refusal(action, *args, **kwargs):
    with pytest.raises(Refused) as caught:
        action(*args, **kwargs)
    return caught.value.reason
