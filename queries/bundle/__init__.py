"""Evidence bundles: a period of the log that can be verified and queried with no ledger."""
