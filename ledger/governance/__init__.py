"""The rules for tool calls and approvals, as pure functions."""
