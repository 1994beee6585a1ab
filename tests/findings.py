"""Planting observed calls, and reading what a check finds."""

import queries
from tests.histories import at, observed

ASKS = {"action": "require_approval", "on_behalf_of": "ada"}
ARGS = {"command": "ls"}
_STEPS = {
    "allow": ("call.decided", {}),
    "deny": ("call.decided", {"action": "deny"}),
    "ask": ("call.decided", ASKS),
    "request": ("call.requested", {}),
    "grant": ("approval.granted", {"actor": "grace", "args": ARGS}),
    "reject": ("approval.rejected", {"actor": "grace"}),
    "revoke": ("approval.revoked", {"actor": "grace"}),
    "start": ("call.started", {"args": ARGS}),
    "finish": ("call.finished", {}),
}


class Auditor:
    def __init__(self, ledger):
        self.ledger = ledger

    def plant(self, call_id, story, first=0, every=1, shared=None, **changes):
        """A step of the story every minute. `changes` gives more fields, by the step's name."""
        events = []
        for n, step in enumerate(story.split()):
            kind, fields = _STEPS[step]
            fields = fields | (shared or {}) | changes.get(step, {})
            events.append(observed(kind, call_id, first + n * every, **fields))
        # Backwards, since hearsay can arrive in any order.
        self.ledger.append(events[::-1])

    def run(self, name, start=None, end=None, parameters=None, **options):
        with queries.connect(self.ledger, **options) as db:
            [result] = queries.check(db, name, start=start, end=end, parameters=parameters or {})
        return result

    def finds(self, name, key="call_id", **options):
        """The result, and what each exception is."""
        found = self.run(name, **options)
        return found.result, {row[key]: row["exception"] for row in found.exceptions}

    def doubts(self, name, **options):
        found = self.run(name, **options)
        assert found.result == "inconclusive", found
        return list(found.untestable)


def until(minute):
    return {"expires_at": at(minute).isoformat()}
