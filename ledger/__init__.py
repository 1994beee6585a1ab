"""An append-only, provable record of what AI agents were told, allowed and did."""

from typing import TYPE_CHECKING

from ledger.errors import (
    ApprovalRequired,
    BadInput,
    Conflict,
    LedgerError,
    Refused,
    StoreUnavailable,
    VerificationFailed,
)
from ledger.release import VERSION
from ledger.util.lazy import exports

if TYPE_CHECKING:
    from ledger.api import Ledger
    from ledger.gate.calls.approvals import Proposal
    from ledger.gate.calls.propose import Decision
    from ledger.gate.messages.queue import Claim
    from ledger.log.tlog.proofs import verify_proof
    from ledger.machine.resources import ResourceProvider
    from ledger.machine.workspace import Workspace
    from ledger.rules.messages.message import Message

__all__ = [
    "ApprovalRequired",
    "BadInput",
    "Claim",
    "Conflict",
    "Decision",
    "Ledger",
    "LedgerError",
    "Message",
    "Proposal",
    "Refused",
    "ResourceProvider",
    "StoreUnavailable",
    "VerificationFailed",
    "Workspace",
    "verify_proof",
]
__version__ = VERSION

# The store takes a quarter of a second to import, which `--help` should not wait for.
__getattr__ = exports(
    __name__,
    {
        "ledger.api": "Ledger",
        "ledger.gate.calls.approvals": "Proposal",
        "ledger.gate.calls.propose": "Decision",
        "ledger.gate.messages.queue": "Claim",
        "ledger.log.tlog.proofs": "verify_proof",
        "ledger.machine.resources": "ResourceProvider",
        "ledger.machine.workspace": "Workspace",
        "ledger.rules.messages.message": "Message",
    },
)


def __dir__() -> list[str]:
    return __all__
