"""Who wrote a user line of Claude Code's. The hook asks too, so this loads no event model."""

import re
from typing import Any

from ledger.importers.loose import Origin, members, outside_tags, string

INTERRUPTED = "[Request interrupted by user"

_RUNTIME_FLAGS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly")
_RUNTIME_TAGS = re.compile(
    r"system-reminder|local-command-\w+|bash-std(?:out|err)|ide_\w+|[\w-]+-(?:hook|notification)"
)
_RUNTIME_OPENINGS = (
    INTERRUPTED,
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
