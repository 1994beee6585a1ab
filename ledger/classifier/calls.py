"""From a tool's name and arguments to its context."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ledger.classifier import limits
from ledger.classifier.activities.places import holds_credentials
from ledger.classifier.activities.recorder import Paths, Recorder
from ledger.classifier.activities.tools import is_walked, like, name_tool
from ledger.classifier.arguments import named_paths, patched_paths, touch, working_folder
from ledger.classifier.blank_disk import UNKNOWN_FOLDER, BlankDisk
from ledger.classifier.findings import Findings, brief
from ledger.classifier.globs import aimed_at
from ledger.classifier.model import (
    USUAL_RISK,
    Access,
    Activity,
    Disk,
    Effect,
    Scope,
    ToolClass,
    ToolContext,
)
from ledger.classifier.paths import absolute
from ledger.classifier.tool_names import EFFECTS, OWN_PATHS, Kind, declared, kind_of
from ledger.util.lenient import blocks

_REASONS: Mapping[Effect, str] = {
    "read": "{} only reads",
    "write": "{} changes files",
    "execute": "{} runs arbitrary code",
    "external_send": "{} sends outside",
    "manage_capability": "{} changes what the agent can do",
    "unknown": "{} is not a known tool",
}
_NO_POLICY = Scope()
_SOURCE_KEYS = ("command", "cmd", "code", "script")
_IGNORE_WORKDIR = ("bash", "monitor")
_PATCH_KEYS = ("patch", "input", "command", "diff")
_PATHS: Mapping[str, Paths] = {
    **dict.fromkeys(("move_file", "rename_file"), "moves"),
    **dict.fromkeys(("glob", "ls", "list_files", "list_dir", "list_directory"), "names"),
}


def classify(
    tool: str, args: Any, workdir: str, scope: Scope, disk: Disk, other_workdirs: Sequence[str] = ()
) -> ToolContext:
    """It never raises: whatever cannot be worked out has the risk "unknown".

    A relative path counts from `workdir` and from each of `other_workdirs`.
    """
    found, effect, activities, may_keep_branch = _walk(
        tool, args, (workdir, *other_workdirs), scope, disk
    )
    keeps_branch = may_keep_branch and not any(map(_hides_branch, activities))
    return replace(found.context(effect), activities=activities, keeps_branch=keeps_branch)


def _walk(
    tool: str, args: Any, workdirs: Sequence[str], scope: Scope, disk: Disk
) -> tuple[Findings, Effect, tuple[Activity, ...], bool]:
    """The last is whether it was followed to its end, and nothing in it moves the branch."""
    does = Recorder(str(tool), disk.exists)
    found = Findings(scope, disk, "low", does)
    effect: Effect = "unknown"
    try:
        if len(tool) > limits.NAME_LENGTH:
            found.unread(str(limits.TooLarge(limits.NAME_LENGTH, "characters in a tool's name")))
        kind, custom = kind_of(tool, args), declared(tool, scope.tools)
        effect = custom.effect if custom else EFFECTS[kind]
        folders = dict.fromkeys(workdirs)
        _name(tool, kind, effect, args, folders, found)
        for folder in folders:
            with found.does.during(_PATHS.get(tool.lower().split("__")[-1], "files")):
                _examine(tool, kind, custom, args, folder, found)
        activities = does.activities()
        if found.lost_folder:
            meant = classify(
                tool, args, workdirs[0], Scope(tools=scope.tools), BlankDisk(disk.home)
            )
            placed = (one for one in activities if not _is_relative(one))
            activities = tuple(dict.fromkeys((*meant.activities, *placed)))
        return found, effect, activities, not does.moves_branch
    except limits.TooLarge as past:
        found.unread(str(past))
    except (RecursionError, MemoryError):
        found.unread("too large or too deeply nested to analyse")
    except Exception as error:
        # Some runtimes run the tool anyway if the gate raises.
        found.unread(f"analysis failed with {type(error).__name__}")
    does.note("unknown")
    return found, effect, does.activities(), False


def activities_of(tool: str, args: Any, workdir: str | None) -> tuple[Activity, ...]:
    """What a recorded call did, from its own text alone. It never raises."""
    disk = BlankDisk()
    folder = absolute(workdir, "", disk) if isinstance(workdir, str) else ""
    return _walk(tool, args, [folder if folder[:1] == "/" else UNKNOWN_FOLDER], _NO_POLICY, disk)[2]


def _hides_branch(activity: Activity) -> bool:
    is_gits = activity.name != "file.read" and re.search(
        r"/\.git(/|config|$)|/git/config$", activity.target or ""
    )
    return activity.name == "unknown" or bool(is_gits)


def _is_relative(activity: Activity) -> bool:
    is_path = activity.name.startswith(("file.", "git.commit", "code.run"))
    return is_path and not (activity.target or "/").startswith("/")


def _name(
    tool: str, kind: Kind, effect: Effect, args: Any, folders: Iterable[str], found: Findings
) -> None:
    """Name the activities of a tool that the walk for its rating would miss or misread."""
    if known := like(tool, args):
        name, given = known
        with found.does.during(_PATHS.get(name, "files")):
            for folder in folders:
                try:
                    _examine(name, kind_of(name), None, given, folder, found.aside)
                except (limits.TooLarge, RecursionError):
                    found.does.note("unknown")
    elif is_walked(tool, kind, args):
        return
    else:
        name_tool(tool, kind, effect, args, found.does)
        if effect == "external_send":
            # The files that it attaches are read.
            return
    found.does = Recorder("")


def _examine(
    tool: str, kind: Kind, custom: ToolClass | None, args: Any, workdir: str, found: Findings
) -> None:
    parsed = kind in ("shell", "python")
    if custom:
        reason = f"the policy classes {brief(tool)} as {custom.effect}"
        found.rate(custom.risk or USUAL_RISK[custom.effect], reason)
    elif kind == "keys":
        found.risk = "medium"
    elif kind == "worktree":
        found.rate("high", f"{brief(tool)} changes a Git work tree")
    elif not parsed or tool.lower().endswith("execute_code"):
        found.rate(USUAL_RISK[EFFECTS[kind]], _REASONS[EFFECTS[kind]].format(brief(tool)))

    if isinstance(args, str) and (parsed or kind == "patch"):
        args = {"command": args}
    if not isinstance(args, Mapping):
        if kind in ("file", "write", "remove", "patch") or parsed:
            found.unread("the arguments are not an object")
            return
        if args is None:
            return
        # Such a tool's arguments are only searched for paths, and these can be too.
        found.unknown("the arguments are not an object")
        args = {"arguments": args}
    if tool == "run_shell_command" and args.get("dir_path"):
        args = {**args, "workdir": args["dir_path"]}
    folder = working_folder(args, workdir, found)
    _examine_in(folder, tool, kind, custom, args, found)
    # The agent can add a folder that the tool ignores, so the runtime's own counts too.
    takes_workdir = kind == "shell" and tool.lower() not in _IGNORE_WORKDIR and args.get("workdir")
    if folder not in (None, workdir) and not takes_workdir and not found.is_blank:
        _examine_in(workdir, tool, kind, custom, args, found)


def _examine_in(
    folder: str | None,
    tool: str,
    kind: Kind,
    custom: ToolClass | None,
    args: Mapping[str, Any],
    found: Findings,
) -> None:
    if kind in ("shell", "python"):
        with found.vouched(custom is not None):
            listens = tool.lower() == "monitor" and _listens(args.get("ws"), found)
            if not listens or args.get("command") is not None:
                _program(kind, args, folder, found)
    elif kind == "worktree":
        _worktree(tool.lower(), args, folder, found)
    elif kind == "keys" and not custom and args.get("chars") not in (None, "", "\x03"):
        found.unknown("cannot tell what the running program does with this input")
    if kind != "bookkeeping" or custom:
        _resources(tool.lower(), kind, custom, args, folder, found)


def _listens(socket: object, found: Findings) -> bool:
    """`Monitor` takes a WebSocket in place of a command."""
    if not isinstance(socket, Mapping) or not isinstance(socket.get("url"), str):
        return False
    found.high("Monitor opens a network connection")
    found.url(socket["url"])
    found.does.note("net.fetch", socket["url"])
    return True


def _worktree(name: str, args: Mapping[str, Any], folder: str | None, found: Findings) -> None:
    if name == "exitworktree":
        touch(".", folder, "remove", found)
    elif not args.get("path"):
        touch(f".claude/worktrees/{args.get('name') or ''}", folder, "create", found)


def _program(kind: Kind, args: Mapping[str, Any], folder: str | None, found: Findings) -> None:
    # Imported here, so that a file tool's call loads no parser.
    from ledger.classifier.python.analysis import examine
    from ledger.classifier.shell.interpreter import Shell

    sources = [args[key] for key in _SOURCE_KEYS if args.get(key) is not None]
    if not sources:
        found.unknown("the call has no command")
    for source in sources:
        if kind == "shell":
            Shell(found).call(source, args, folder)
        elif isinstance(source, str):
            examine(source, folder, found, Shell(found))
        else:
            found.unread("the code is not text")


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
    extra = (*OWN_PATHS.get(name, ()), *(custom.paths if custom else ()))
    named = named_paths(
        args,
        folder,
        access,
        found,
        file_tool=kind == "file" or effect == "write",
        copies=name.endswith("copy_file"),
        extra=extra,
    )
    if name == "read_many_files":
        for pattern in (one for one in blocks(args.get("include")) if isinstance(one, str)):
            touch(pattern, folder, "read", found)
            aimed_at(absolute(pattern, "", found.disk), folder, found)
            named = True
    if kind == "patch":
        for value in map(args.get, _PATCH_KEYS):
            text = value[-1] if isinstance(value, list) and value else value
            named |= isinstance(text, str) and patched_paths(text, folder, found)
    if kind == "search":
        _search(name, args, folder, named, found)
    elif kind in ("file", "write", "remove", "patch") and not named:
        found.unknown("the call names no file")


def _search(
    name: str, args: Mapping[str, Any], folder: str | None, named: bool, found: Findings
) -> None:
    if not named:
        touch(".", folder, "read", found)
    start = args.get("path") or args.get("dir_path")
    if folder and isinstance(start, str):
        folder = absolute(start, folder, found.disk)
    keys = ("pattern",) if name == "glob" else ("glob", "file_glob", "include", "include_pattern")
    for pattern in map(args.get, keys):
        if isinstance(pattern, str):
            aimed_at(absolute(pattern, "", found.disk), folder, found)
            if holds_credentials(pattern):
                found.does.touched("read", absolute(pattern, folder or "", found.disk))
