"""Commands that agent hosts run."""

from ledger_app.cli.governing import group

commands = group("Put the gate in front of an agent's tools.")
