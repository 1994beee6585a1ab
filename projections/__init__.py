"""Disposable read models, rebuilt from the log alone."""

from ledger.admission.queue import QueueEntry
from ledger.governance.approvals import Approval
from projections.api import approvals, queue, rebuild, verify

__all__ = ["Approval", "QueueEntry", "approvals", "queue", "rebuild", "verify"]
