"""A tool call's history, from the request to the receipt."""

from typing import Any

from pydantic import StrictStr

from ledger.events.base import Event
from ledger.events.fields import Action, CommitHash, Content, Instant, Integer, Label, Outcome


class CallEvent(Event):
    call_id: Label

    def about(self) -> str:
        return f"call/{self.call_id}"


class CallRequested(CallEvent):
    """An agent asked for a tool, and its log does not say what was decided."""

    type = "call.requested"

    tool: Label
    native_id: Label | None = None
    # The call that started the sub-agent which made this one.
    parent_call_id: Label | None = None
    # A fork's copy of its parent's history: `occurred_at` is the time of the fork.
    replayed: bool | None = None
    args: Content[Any] = None
    workdir: Content[StrictStr] = None


class CallDecided(CallEvent):
    type = "call.decided"

    tool: Label
    action: Action
    native_id: Label | None = None
    rule: Label | None = None
    effect: Label | None = None
    risk_level: Label | None = None
    # Kept apart from `evidence_refs`, so that the links to Git outlive an erasure.
    evidence_commits: tuple[CommitHash, ...] | None = None
    args: Content[Any] = None
    resources: Content[tuple[StrictStr, ...]] = None
    evidence_refs: Content[tuple[Any, ...]] = None


class ApprovalGranted(CallEvent):
    type = "approval.granted"

    expires_at: Instant | None = None
    args: Content[Any] = None
    reason: Content[StrictStr] = None


class ApprovalRejected(CallEvent):
    type = "approval.rejected"

    reason: Content[StrictStr] = None


class ApprovalRevoked(CallEvent):
    type = "approval.revoked"

    reason: Content[StrictStr] = None


class CallStarted(CallEvent):
    type = "call.started"

    args: Content[Any] = None


class CallFinished(CallEvent):
    """The receipt. A refusal that a log shows only as a result is one too."""

    type = "call.finished"

    outcome: Outcome
    exit_code: Integer | None = None
    # The tool answered while the process that it started ran on.
    still_running: bool | None = None
    result: Content[Any] = None


class CommitCreated(CallEvent):
    """The call made a Git commit. The hash is as the call printed it, so it is often short."""

    type = "commit.created"

    commit: CommitHash
