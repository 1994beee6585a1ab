"""What a tool's name says about it."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Literal

from ledger.governance.classification.model import Effect, ToolClass

Kind = Literal[
    "file",
    "search",
    "read",
    "bookkeeping",
    "write",
    "remove",
    "patch",
    "shell",
    "python",
    "keys",
    "code",
    "send",
    "manage",
    "unknown",
]

EFFECTS: Mapping[Kind, Effect] = {
    "file": "read",
    "search": "read",
    "read": "read",
    "bookkeeping": "read",
    "write": "write",
    "remove": "write",
    "patch": "write",
    "shell": "execute",
    "python": "execute",
    "keys": "execute",
    "code": "execute",
    "send": "external_send",
    "manage": "manage_capability",
    "unknown": "unknown",
}

# Names that mean the same from any host or MCP server.
_ANYWHERE: Mapping[Kind, str] = {
    "file": "read_file read_text_file read_media_file read_multiple_files read_many_files",
    "search": "search_files list_files list_dir list_directory directory_tree grep_files",
    "read": "web_search web_fetch web_extract browser_navigate browser_snapshot",
    "write": "write_file edit_file create_file append_file create_directory copy_file",
    "remove": "remove_file delete_file move_file rename_file",
    "patch": "apply_patch",
    "python": "execute_code",
    "code": "computer computer_use",
    "manage": "skill_manage plugin_manage mcp_manage",
}
# A server's tool called `task` or `read` could be anything.
_HOSTS: Mapping[Kind, str] = {
    "file": "read notebookread view_image",
    "search": "glob grep ls",
    "read": """webfetch websearch lsp listmcpresourcestool readmcpresourcetool skill_view
        skills_list session_search vision_analyze browser_scroll browser_back browser_vision""",
    "bookkeeping": """task agent todowrite todoread taskcreate taskupdate tasklist taskget
        taskoutput taskstop bashoutput killshell killbash enterplanmode exitplanmode
        askuserquestion toolsearch skill update_plan request_user_input tool_search spawn_agent
        wait_agent close_agent todo clarify delegate_task""",
    "write": "write edit multiedit notebookedit",
    "patch": "patch",
    "shell": """terminal shell bash exec_command shell_command local_shell container.exec
        run_shell_command""",
    "python": "python",
    "keys": "write_stdin",
    "code": "exec js_repl powershell",
    "manage": "cronjob croncreate crondelete",
}
_SHARED = {name: kind for kind, names in _ANYWHERE.items() for name in names.split()}
_BUILT_IN = _SHARED | {name: kind for kind, names in _HOSTS.items() for name in names.split()}

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_READING = frozenset({"get", "list", "search", "read", "view", "find", "describe", "show"})
_SENDING = frozenset({"send", "post", "publish", "reply", "notify"})
_SENT = re.compile(r"(?:email|message|webhook)s?")
_JOINING = frozenset({"and", "or", "then"})
_CHANGING = re.compile(
    "add|append|apply|clear|create|delete|drop|edit|exec|execute|insert|mark|move|purge|put"
    "|remove|replace|reset|run|set|subscribe|update|upload|write"
)


def kind_of(tool: str) -> Kind:
    name = tool.lower()
    if name.startswith("mcp__"):
        own = tool[5:].partition("__")[2]
        return _SHARED.get(own.lower()) or _by_words(own)
    return _BUILT_IN.get(name) or _by_words(tool)


def declared(tool: str, classes: Mapping[str, ToolClass]) -> ToolClass | None:
    """The exact name wins, then the longest pattern, then an MCP tool's own name."""
    name = tool.lower()
    if name in classes:
        return classes[name]
    patterns = [pattern for pattern in classes if fnmatchcase(name, pattern)]
    if patterns:
        return classes[max(patterns, key=lambda it: (len(it), it))]
    return classes.get(name.split("__", 2)[-1]) if name.startswith("mcp__") else None


def _by_words(name: str) -> Kind:
    words = [word.lower() for word in _WORD.findall(name)]
    if _reads(words):
        return "read"
    sends = _SENDING.intersection(words) or (
        "query" not in words and any(map(_SENT.fullmatch, words))
    )
    return "send" if sends else "unknown"


def _reads(words: list[str]) -> bool:
    verb = next((at for at, word in enumerate(words) if word in _READING), None)
    if verb is None or _JOINING.intersection(words) or _SENDING.intersection(words[:verb]):
        return False
    if words[0] == "get":
        return True
    # Only the word after a leading verb can be a second verb: `search_replace`.
    if any(map(_CHANGING.fullmatch, words[: verb + 2])):
        return False
    # At the end it may be a noun, as in `shred_list`.
    return verb == 0 or verb < len(words) - 1 or _SENT.fullmatch(words[verb - 1]) is not None
