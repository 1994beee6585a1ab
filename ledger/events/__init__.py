"""Every event type, under the stable name that the log stores."""

from ledger.events.base import Event, Record
from ledger.events.calls import (
    ApprovalGranted,
    ApprovalRejected,
    ApprovalRevoked,
    CallDecided,
    CallFinished,
    CallRequested,
    CallStarted,
    CommitCreated,
)
from ledger.events.lifecycle import LedgerCreated
from ledger.events.messages import MessageAdmitted

__all__ = [
    "EVENT_TYPES",
    "ApprovalGranted",
    "ApprovalRejected",
    "ApprovalRevoked",
    "CallDecided",
    "CallFinished",
    "CallRequested",
    "CallStarted",
    "CommitCreated",
    "Event",
    "LedgerCreated",
    "MessageAdmitted",
    "Record",
]

# Closed on purpose: a stored name never causes an import.
EVENT_TYPES: dict[str, type[Event]] = {
    kind.type: kind
    for kind in (
        LedgerCreated,
        MessageAdmitted,
        CallRequested,
        CallDecided,
        ApprovalGranted,
        ApprovalRejected,
        ApprovalRevoked,
        CallStarted,
        CallFinished,
        CommitCreated,
    )
}
