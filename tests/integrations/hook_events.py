"""Claude Code's hook events, in the shape that version 2.1.358 sends."""

import json

LIST = {"command": "ls"}
REMOVE = {"command": "rm -rf build"}


def event(desk, name="PreToolUse", args=LIST, **fields):
    return {
        "session_id": "s1",
        "transcript_path": "/transcripts/s1.jsonl",
        "cwd": str(desk.work),
        "permission_mode": "default",
        "hook_event_name": name,
        "tool_name": "Bash",
        "tool_input": args,
        "tool_use_id": "toolu_1",
    } | fields


def spliced(given, raw):
    """The event as bytes, with `raw` in place of each "@"."""
    return json.dumps(given).encode().replace(b'"@"', raw)
