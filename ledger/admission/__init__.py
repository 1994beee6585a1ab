"""Which messages get in, with what labels, and their order in the queue. Pure functions."""
