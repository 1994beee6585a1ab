"""Disposable read models, rebuilt from the log alone."""

from ledger.governance.approvals import Approval
from projections.api import approvals, rebuild, verify

__all__ = ["Approval", "approvals", "rebuild", "verify"]
