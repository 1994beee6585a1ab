"""The client of `ledger serve`. It decides nothing, and answers only for its own machine."""
