"""An approval's state, folded from its call's events."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from ledger import events
from ledger.events.streams import Capture

Status = Literal["pending", "granted", "rejected", "expired", "revoked", "used"]
OPEN = ("pending", "granted")
DECIDED, STARTED = "call.decided", "call.started"
VERDICTS = ("approval.granted", "approval.rejected", "approval.revoked")
# No other event bears on an approval.
TYPES = (DECIDED, STARTED, *VERDICTS)

_UNKNOWN_TIME = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Approval:
    approval_id: str
    call_id: str
    capture: Capture
    status: Status = "pending"
    tool: str | None = None
    requested_at: datetime | None = None
    decided_by: str | None = None
    decided_at: datetime | None = None
    expires_at: datetime | None = None
    revoked_by: str | None = None
    used_at: datetime | None = None
    quorum: int = 1
    granted_by: tuple[str, ...] = ()

    def at(self, now: datetime | None) -> "Approval":
        status = status_at(self.status, self.expires_at, now)
        return self if status == self.status else replace(self, status=status)


def status_at(status: Status, expires_at: datetime | None, now: datetime | None) -> Status:
    """Time is no event, so expiry is judged when someone asks."""
    lapsed = now is not None and expires_at is not None and now >= expires_at
    return "expired" if lapsed and status in OPEN else status


class Step(NamedTuple):
    """What the fold reads of an event, which a stored record gives with no event model."""

    type: str
    call_id: str
    capture: Capture
    actor: str
    occurred_at: datetime | None
    action: str | None
    tool: str | None
    quorum: int | None
    expires_at: datetime | None


def fold(records: Iterable["events.Record"]) -> Approval | None:
    in_order = sorted(records, key=attrgetter("seq"))
    return fold_steps(_step_of(one.event) for one in in_order if one.event.type in TYPES)


def fold_steps(steps: Iterable[Step]) -> Approval | None:
    """They are given in the log's order."""
    approval = None
    for step in sorted(steps, key=_when):
        approval = _after(approval, step)
    return approval


def turn(record: "events.Record") -> tuple[datetime, int]:
    return _when(record.event), record.seq


def evolve(approval: Approval | None, event: "events.Event") -> Approval | None:
    return _after(approval, _step_of(event)) if event.type in TYPES else approval


def _when(event: "Step | events.Event") -> datetime:
    """Reported events can arrive in any order, so their own times order them."""
    return (None if event.capture == "enforced" else event.occurred_at) or _UNKNOWN_TIME


def _step_of(event: "events.Event") -> Step:
    return Step._make([event.type, *map(vars(event).get, Step._fields[1:])])


def _after(approval: Approval | None, step: Step) -> Approval | None:
    """It never refuses a recorded fact: until it is used, the latest verdict stands."""
    if step.action == "require_approval" and not (approval and approval.tool):
        asked: dict[str, Any] = {"tool": step.tool, "requested_at": step.occurred_at}
        if step.capture == "enforced":
            asked |= {"quorum": step.quorum or 1, "expires_at": step.expires_at}
        return replace(approval, **asked) if approval else _opened(step, **asked)
    if step.type == STARTED and approval and approval.at(step.occurred_at).status == "granted":
        return replace(approval, status="used", used_at=step.occurred_at)
    if step.type not in VERDICTS or (approval and approval.status == "used"):
        return approval
    known = approval or _opened(step)
    if step.type == "approval.granted":
        known = replace(known, granted_by=(*known.granted_by, step.actor))
        met = len(known.granted_by) >= known.quorum
        return _decided(known, "granted", step, step.expires_at) if met else known
    if step.type == "approval.rejected":
        deadline = known.expires_at if step.capture == "enforced" else None
        return _decided(known, "rejected", step, deadline)
    return replace(known, status="revoked", revoked_by=step.actor)


def _opened(step: Step, **fields: Any) -> Approval:
    return Approval(step.call_id, step.call_id, step.capture, **fields)


def _decided(
    approval: Approval, status: Status, verdict: Step, expires_at: datetime | None
) -> Approval:
    return replace(
        approval,
        status=status,
        decided_by=verdict.actor,
        decided_at=verdict.occurred_at,
        expires_at=expires_at,
        revoked_by=None,
    )
