"""An append-only, provable record of what AI agents were told, allowed and did."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from ledger.admission.message import Message
    from ledger.api import Ledger
    from ledger.gate.approvals import Proposal
    from ledger.gate.proposing import Decision
    from ledger.gate.queue import Claim
    from ledger.host.resources import ResourceProvider
    from ledger.host.workspace import Workspace
    from ledger.log.proofs import verify_proof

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

_HOMES = {
    "Claim": "ledger.gate.queue",
    "Decision": "ledger.gate.proposing",
    "Ledger": "ledger.api",
    "Message": "ledger.admission.message",
    "Proposal": "ledger.gate.approvals",
    "ResourceProvider": "ledger.host.resources",
    "Workspace": "ledger.host.workspace",
    "verify_proof": "ledger.log.proofs",
}


def __getattr__(name: str) -> Any:
    # The store takes a quarter of a second to import, which `--help` should not wait for.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'ledger' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
