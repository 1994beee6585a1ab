"""Events about the ledger itself."""

from ledger.events.base import Event
from ledger.events.fields import Integer, Label


class LedgerCreated(Event):
    """Always event 1."""

    type = "ledger.created"

    origin: Label
    format: Integer
    verifier_key: Label
    # The key itself stays out of the log, which is exported; this brings it under the tree.
    subject_key_digest: Label

    def about(self) -> str:
        return "ledger"
