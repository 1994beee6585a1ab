"""SQL over the ledger, joined to Git and traces."""

from queries.connection import connect

__all__ = ["connect"]
