"""An append-only, provable record of what AI agents were told, allowed and did."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ledger.errors import BadInput, Conflict, LedgerError, StoreUnavailable, VerificationFailed
from ledger.release import VERSION

if TYPE_CHECKING:
    from ledger.api import Ledger
    from ledger.log.proofs import verify_proof

__all__ = [
    "BadInput",
    "Conflict",
    "Ledger",
    "LedgerError",
    "StoreUnavailable",
    "VerificationFailed",
    "verify_proof",
]
__version__ = VERSION

_HOMES = {"Ledger": "ledger.api", "verify_proof": "ledger.log.proofs"}


def __getattr__(name: str) -> Any:
    # The store takes a quarter of a second to import, which `--help` should not wait for.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'ledger' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
