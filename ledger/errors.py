"""Everything that the ledger raises on purpose."""


class LedgerError(Exception):
    """The root of the ledger's errors. The message is written for the person who reads it."""


class BadInput(LedgerError):
    """The caller's input cannot be used. Nothing from it was recorded."""


class Conflict(BadInput):
    """An id is already in the log, with other fields or content."""


class StoreUnavailable(LedgerError):
    """The ledger is missing, locked, read-only, full or from a newer release."""


class StoreDamaged(StoreUnavailable):
    """The store's own files cannot be read as a ledger."""


class VerificationFailed(LedgerError):
    """A hash, proof or signature does not hold. `seq` is the first event in doubt, if known."""

    def __init__(self, message: str, seq: int | None = None) -> None:
        super().__init__(message)
        self.seq = seq
