"""The command that runs a unit."""

import typer

commands = typer.Typer()
