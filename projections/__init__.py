"""Disposable read models, rebuilt from the log alone."""

from ledger.admission.queue import QueueEntry
from ledger.governance.approvals import Approval
from projections.api import approvals, presentation, queue, rebuild, verify
from projections.presentation_state import Fact

__all__ = [
    "Approval",
    "Fact",
    "QueueEntry",
    "approvals",
    "presentation",
    "queue",
    "rebuild",
    "verify",
]
