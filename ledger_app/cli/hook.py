"""Commands that agent hosts run, and those that set them up."""

import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledger_app.cli.governing import group
from ledger_app.cli.options import Format, FormatOption, LedgerOption
from ledger_app.cli.output import print_result, say

if TYPE_CHECKING:
    from ledger.gate.core import Gate

commands = group("Put the gate in front of an agent's tools.")


class Host(StrEnum):
    CLAUDE_CODE = "claude-code"


# Not settings.json, which is shared through Git: the command holds this machine's paths.
_SETTINGS = Path(".claude/settings.local.json")

HostArgument = Annotated[Host, typer.Argument(help="The agent's host")]
SettingsOption = Annotated[Path, typer.Option(metavar="FILE", help="The host's settings.")]
ObserveOption = Annotated[bool, typer.Option("--observe", help="Only record; never block.")]
ActorOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The agent's id. Default: claude-code")
]
ForOption = Annotated[
    str | None, typer.Option("--for", metavar="NAME", help="Whom it acts for. Default: your login")
]


@commands.command("claude-code")
def claude_code(
    observe: ObserveOption = False,
    ledger: LedgerOption = None,
    actor: ActorOption = None,
    on_behalf_of: ForOption = None,
) -> None:
    """Answer one Claude Code hook event, given as JSON on standard input.

    Exit 2 blocks the call, and so does any failure. `hook install` sets it up.

    \b
    Example:
      echo '{"hook_event_name": "PreToolUse", "tool_name": "Bash",
             "tool_input": {"command": "ls"}}' | ledger hook claude-code
    """
    from ledger.integrations.claude_code_process import run

    named = {"--ledger": ledger, "--actor": actor, "--for": on_behalf_of}
    args = [f"{name}={value}" for name, value in named.items() if value is not None]
    raise typer.Exit(run([*args, "--observe"] if observe else args))


@commands.command()
def install(
    host: HostArgument,
    observe: ObserveOption = False,
    settings: SettingsOption = _SETTINGS,
    ledger: LedgerOption = None,
    actor: ActorOption = None,
    on_behalf_of: ForOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Add the hook to the host's settings, and keep all else in them.

    \b
    Examples:
      ledger hook install claude-code
      ledger hook install claude-code --observe --settings ~/.claude/settings.json
    """
    from ledger import Ledger
    from ledger.integrations import claude_code_settings
    from ledger.integrations.claude_code import Options

    path, mode = settings.expanduser().absolute(), "observe" if observe else "enforce"
    with Ledger(ledger, read_only=True) as opened:
        location = opened.location
        steps = [] if observe else _next_steps(opened._gate, path)
    options = Options(observe, location, actor, on_behalf_of)
    written, changed = claude_code_settings.install(path, options)
    if written.get("disableAllHooks"):
        say(f"warning: {path} sets disableAllHooks, so no hook runs")
    steps.append("Start a new Claude Code session, and look for the hook in /hooks.")
    lines = [
        f"{'Installed' if changed else 'Already installed'} in {path}.",
        f"It {'records' if observe else 'decides and records'} every tool call in {location}.",
        "Next:",
        *(f"  - {step}" for step in steps),
    ]
    result = {"settings": str(path), "ledger": location, "mode": mode, "changed": changed}
    print_result(result | {"next": steps}, form, "\n".join(lines))


@commands.command()
def uninstall(
    host: HostArgument,
    settings: SettingsOption = _SETTINGS,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Take the hook out of the host's settings. The ledger is not touched.

    \b
    Example:
      ledger hook uninstall claude-code
    """
    from ledger.integrations import claude_code_settings

    path = settings.expanduser().absolute()
    changed = claude_code_settings.uninstall(path)
    text = f"Removed from {path}." if changed else f"The hook is not in {path}."
    print_result({"settings": str(path), "changed": changed}, form, text)


def _next_steps(gate: "Gate", settings: Path) -> list[str]:
    """Only what the active policy still lacks."""
    from ledger.governance.names import inside

    controls, resolve, steps = gate.controls(), gate.machine.disk.resolve, []
    if not controls.activated:
        location = gate.log.recorder.location
        steps.append(
            "Activate a policy. Until then every call needs approval: "
            f"ledger policy activate policy.yaml --who NAME --ledger {shlex.quote(location)}"
        )
    if not inside(resolve(str(settings)), [resolve(root) for root in controls.scope.protected]):
        folder = ".claude" if settings == _SETTINGS.absolute() else settings
        steps.append(
            f"List {folder} and ~/.claude under the policy's protected_paths, "
            "or the agent can switch the hook off."
        )
    if not controls.terms.allow_self_approval:
        steps.append(
            "If you work alone, set approval.allow_self_approval: true in the policy. "
            "Otherwise someone else must grant your agent's calls."
        )
    return steps
