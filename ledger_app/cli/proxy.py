"""The command that stands in front of an MCP server."""

import typer

commands = typer.Typer()
