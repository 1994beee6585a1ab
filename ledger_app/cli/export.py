"""The commands that take evidence out of the ledger."""

from typing import Annotated

import typer

from ledger_app.cli.governing import group

commands = group("Take evidence out of the ledger. Each export is itself an event.")

DiscloserOption = Annotated[
    str | None,
    typer.Option("--who", metavar="NAME", help="Who you are. Default: your login."),
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace what is at --out.")]
WithoutContentOption = Annotated[
    bool,
    typer.Option("--without-content", help="Leave out arguments, results and other free text."),
]
