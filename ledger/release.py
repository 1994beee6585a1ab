"""What this release calls itself, and the stored format that it writes."""

NAME = "agent-provenance-ledger"
VERSION = "0.1.0"
FORMAT = 1
