"""Commands that keep a ledger trustworthy over time."""

from dataclasses import asdict
from typing import Annotated

import typer

from ledger_app.cli.governing import ReasonOption, WhoOption
from ledger_app.cli.options import Format, FormatOption, LedgerOption
from ledger_app.cli.output import print_result
from ledger_app.cli.prove import RefOption, answering_no

commands = typer.Typer()


@commands.command()
def anchor(
    repo: Annotated[str, typer.Option(metavar="PATH", help="A Git repository, bare or not.")],
    ref: RefOption = None,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Commit a checkpoint to a Git ref. Push it where the ledger's operator cannot change it.

    \b
    Example:
      ledger anchor --repo ~/anchors
    """
    from ledger import Ledger

    with Ledger(ledger) as opened, answering_no(form):
        made = opened.anchor(repo, ref=ref)
    state = "are anchored" if made.new else "were anchored already"
    text = f"{made.events:,} events {state}, as {made.commit[:12]} on {made.ref}."
    print_result({"ok": True, **asdict(made)}, form, text)


@commands.command("rotate-key")
def rotate_key(
    who: WhoOption,
    reason: ReasonOption = None,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Sign with a new key from now on, and print its verifier key. Old checkpoints still verify.

    \b
    Example:
      ledger rotate-key --who grace --reason "Yearly"
    """
    from ledger import Ledger

    with Ledger(ledger) as opened, answering_no(form):
        key = opened.rotate_key(who=who, reason=reason)
    print_result({"key": key}, form, key)


@commands.command()
def backup(
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder.")],
    without_keys: Annotated[
        bool, typer.Option("--without-keys", help="Leave out the signing key.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier backup.")] = False,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Make a consistent copy while writers run. The copy is a ledger.

    \b
    Example:
      ledger backup --out /backups/ledger-2026-03-01
    """
    from ledger import Ledger

    with Ledger(ledger, read_only=True) as opened:
        made = opened.backup(out, with_keys=not without_keys, force=force)
    keys = "with the signing key" if made.with_keys else "without the signing key"
    print_result(asdict(made), form, f"Copied {made.events:,} events to {made.path}, {keys}.")
