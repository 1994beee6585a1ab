"""From a tool's name and arguments to its context."""

from collections.abc import Mapping
from typing import Any

from ledger.governance.classification import limits
from ledger.governance.classification.arguments import (
    named_paths,
    patched_paths,
    touch,
    working_folder,
)
from ledger.governance.classification.findings import Access, Findings, brief
from ledger.governance.classification.model import (
    USUAL_RISK,
    Disk,
    Effect,
    Risk,
    Scope,
    ToolClass,
    ToolContext,
)
from ledger.governance.classification.tool_names import EFFECTS, Kind, declared, kind_of

_REASONS: Mapping[Effect, str] = {
    "read": "{} only reads",
    "write": "{} changes files",
    "execute": "{} runs arbitrary code",
    "external_send": "{} sends outside",
    "manage_capability": "{} changes what the agent can do",
    "unknown": "{} is not a known tool",
}
_SOURCE_KEYS = ("command", "cmd", "code", "script")
_PATCH_KEYS = ("patch", "input", "command", "diff")


def classify(tool: str, args: Any, workdir: str, scope: Scope, disk: Disk) -> ToolContext:
    """It never raises: whatever cannot be worked out has the risk "unknown"."""
    found = Findings(scope, disk, "low")
    effect: Effect = "unknown"
    try:
        if len(tool) > limits.NAME_LENGTH:
            raise limits.TooLarge
        kind, custom = kind_of(tool), declared(tool, scope.tools)
        effect = custom.effect if custom else EFFECTS[kind]
        _examine(tool, kind, custom, args, workdir, found)
    except (limits.TooLarge, RecursionError, MemoryError):
        found.unknown("too large or too deeply nested to analyse")
    except Exception as error:
        # A gate that raises is a gate that some hosts walk through.
        found.unknown(f"analysis failed with {type(error).__name__}")
    return found.context(effect)


def _examine(
    tool: str, kind: Kind, custom: ToolClass | None, args: Any, workdir: str, found: Findings
) -> None:
    parsed = kind in ("shell", "python")
    if custom:
        reason = f"the policy classes {brief(tool)} as {custom.effect}"
        found.rate(custom.risk or USUAL_RISK[custom.effect], reason)
    elif kind == "keys" or (parsed and tool.lower() != "execute_code"):
        found.risk = "medium"
    else:
        found.rate(USUAL_RISK[EFFECTS[kind]], _REASONS[EFFECTS[kind]].format(brief(tool)))

    if isinstance(args, str) and (parsed or kind == "patch"):
        args = {"command": args}
    if not isinstance(args, Mapping):
        if args is not None or kind in ("file", "write", "remove", "patch") or parsed:
            found.unknown("the arguments are not an object")
        return
    folder = working_folder(args, workdir, found)
    if parsed:
        _program(kind, args, folder, found, custom)
    elif kind == "keys" and not custom and args.get("chars") not in (None, "", "\x03"):
        found.unknown("cannot tell what the running program does with this input")
    if kind != "bookkeeping" or custom:
        _resources(tool.lower(), kind, custom, args, folder, found)


def _program(
    kind: Kind,
    args: Mapping[str, Any],
    folder: str | None,
    found: Findings,
    custom: ToolClass | None,
) -> None:
    floor: Risk = found.risk
    found.unknown("cannot tell what this runs")
    if custom:
        found.risk = floor


def _resources(
    name: str,
    kind: Kind,
    custom: ToolClass | None,
    args: Mapping[str, Any],
    folder: str | None,
    found: Findings,
) -> None:
    effect = custom.effect if custom else EFFECTS[kind]
    access: Access = "read" if effect in ("read", "external_send") else "write"
    if kind == "remove" and access == "write":
        access = "remove"
    extra = custom.paths if custom else ()
    named = named_paths(
        args,
        folder,
        access,
        found,
        file_tool=kind == "file" or effect == "write",
        copies=name.endswith("copy_file"),
        extra=extra,
    )
    if kind == "patch":
        for value in map(args.get, _PATCH_KEYS):
            text = value[-1] if isinstance(value, list) and value else value
            named |= isinstance(text, str) and patched_paths(text, folder, found)
    if kind == "search" and not named:
        touch(".", folder, "read", found)
    elif kind in ("file", "write", "remove", "patch") and not named:
        found.unknown("the call names no file")
