"""What Claude Code's wording and markers say: how a call ended, and who wrote a user line."""

import re
from typing import Any

from ledger.events.fields import Outcome
from ledger.importers.loose import exit_code, members, outside_tags, string
from ledger.importers.sighting import Ending, Origin

_INTERRUPTED = "[Request interrupted by user"
_REFUSALS: dict[Outcome, tuple[str, ...]] = {
    "rejected": ("The user doesn't want to",),
    "denied": ("Permission to use", "Permission for this", "Claude requested permissions"),
    "interrupted": (_INTERRUPTED,),
}
_EXIT_CODE = re.compile(r"Exit code (-?[0-9]+)")
_BACKGROUND = re.compile(
    r"Command (?:running in background|was manually backgrounded by user) with ID: ([\w-]+)"
)

_RUNTIME_FLAGS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")
_RUNTIME_TAGS = re.compile(
    r"system-reminder|local-command-\w+|bash-std(?:out|err)|ide_\w+|[\w-]+-(?:hook|notification)"
)
_RUNTIME_OPENINGS = (
    _INTERRUPTED,
    "Caveat: The messages below were generated",
    "This session is being continued from a previous conversation",
    "Stop hook feedback:",
)
_NOTIFICATION = re.compile(r"\s*<[\w-]+-notification>")
_ORIGIN_KINDS: dict[str, Origin] = {
    "auto-continuation": "system",
    "channel": "channel",
    "task-notification": "system",
    "coordinator": "task",
    "peer": "task",
}


def ending(record: dict[str, Any], block: dict[str, Any], text: str) -> Ending:
    """Judge a `tool_result` block. Only an error can be a refusal: output can quote one."""
    if block.get("is_error") is not True:
        background = _BACKGROUND.match(text)
        return Ending("ok", process=background[1] if background else None)
    text = text.lstrip()
    worded = next((name for name, starts in _REFUSALS.items() if text.startswith(starts)), None)
    marked = _marked_refusal(record)
    # A person is blamed only if nothing says otherwise: a prompt that nobody saw is no "no".
    outcome = (worded or marked) if marked == "rejected" else (marked or worded)
    code = _EXIT_CODE.match(text)
    return Ending(outcome or "error", exit_code(code[1]) if code else None)


def origin(record: dict[str, Any], parts: list[str], *, to_sub_agent: bool) -> Origin:
    """Who wrote the text of a user line or a queued prompt."""
    if any(record.get(flag) is True for flag in _RUNTIME_FLAGS):
        return "system"
    if stated := _ORIGIN_KINDS.get(_origin_kind(record)):
        return stated
    own = [text for part in parts if (text := outside_tags(part, _RUNTIME_TAGS))]
    if is_notification(record, parts) or (parts and not own):
        return "system"
    if own and all(text.startswith(_RUNTIME_OPENINGS) for text in own):
        return "system"
    return "task" if to_sub_agent or (own and own[0].startswith("<teammate-")) else "operator"


def is_notification(record: dict[str, Any], parts: list[str]) -> bool:
    """News of a background task, which the agent answers as it would a prompt."""
    return _origin_kind(record) == "task-notification" or any(map(_NOTIFICATION.match, parts[:1]))


def _origin_kind(record: dict[str, Any]) -> str:
    return string(members(record.get("origin")).get("kind")) or string(record.get("commandMode"))


def _marked_refusal(record: dict[str, Any]) -> Outcome | None:
    kind = string(record.get("toolDenialKind"))
    decision = members(record.get("permissionDecision"))
    source = string(decision.get("source")) if decision.get("decision") == "reject" else ""
    if kind in ("interrupted", "cancelled") or source == "user_abort":
        return "interrupted"
    if source:
        return "rejected" if source.startswith("user") else "denied"
    if kind:
        return "rejected" if kind == "user-rejected" else "denied"
    return None
