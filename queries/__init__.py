"""SQL over the ledger, joined to Git and traces, and the questions that are asked most."""

from queries.connection import connect
from queries.control_tests import CheckResult, check
from queries.deciding_again import Difference, what_if
from queries.forensics import blame, blast_radius, explain, timeline

__all__ = [
    "CheckResult",
    "Difference",
    "blame",
    "blast_radius",
    "check",
    "connect",
    "explain",
    "timeline",
    "what_if",
]
