"""Claude Code's hook events, as admissions, calls and receipts."""

import json
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ledger import values
from ledger.errors import BadInput, Conflict, Refused, naming
from ledger.gate.hosting import CallGate
from ledger.importers import claude_code_authors
from ledger.importers.loose import exit_code, label, members, string
from ledger.integrations import messages, reports
from ledger.integrations.gates import open_gate

NAME = "claude-code"
LOCK_WAIT_SECONDS = 8.0
BLOCK = 2

# In any other mode a rule or a model may answer the prompt, or nobody does.
_MODES_THAT_ASK = ("default", "acceptEdits")
_SHELLS = ("Bash", "PowerShell")
_EXIT_CODE = re.compile(r"(?:Exit code|Command exited with non-zero status code) (-?[0-9]+)")


class Options(NamedTuple):
    observe: bool = False
    ledger: str | None = None
    actor: str | None = None
    on_behalf_of: str | None = None
    token_file: str | None = None


class Answer(NamedTuple):
    """The default leaves the call to the host's own permissions. `allow` would skip them."""

    code: int = 0
    out: str = ""
    err: str = ""


class Hook(NamedTuple):
    """One event. `given` is read forgivingly, so nothing may be decided from it."""

    body: bytes
    given: dict[str, Any]
    options: Options
    calls: CallGate
    location: str


def answer(body: bytes, options: Options) -> Answer:
    """Whatever this raises, the caller must turn into a block."""
    with naming("standard input"):
        given = members(reports.salvaged(body.decode("utf-8-sig", "replace")))
        if not (event := string(given.get("hook_event_name"))):
            raise BadInput("give one JSON object, with a hook_event_name")
    if event not in HANDLERS:
        return Answer()
    try:
        with open_gate(options.ledger, LOCK_WAIT_SECONDS, options.token_file) as opened:
            return HANDLERS[event](Hook(body, given, options, *opened))
    except Exception as error:
        if event == "PreToolUse" or options.observe:
            raise
        failure = f"The ledger could not record {event}: {messages.cause(error)}"
        if event == "UserPromptSubmit":
            # Blocking would erase what the user typed, and a prompt runs nothing by itself.
            return Answer(out=json.dumps({"systemMessage": failure}))
        # The model must not take a call that has run for one that was blocked, and run it again.
        return Answer(BLOCK, err=failure)


def _prompted(hook: Hook) -> Answer:
    text, person = string(hook.given.get("prompt")), _person(hook)
    # The runtime submits news of background tasks and channels in the same way.
    author = claude_code_authors.origin(hook.given, [text], to_sub_agent=False)
    prompt: dict[str, Any] = {
        "agent_id": hook.options.actor or NAME,
        "body": text,
        "session_id": label(hook.given.get("session_id")),
        "turn_id": label(hook.given.get("prompt_id")),
        **reports.trace(),
    }
    if author == "operator":
        prompt |= {"kind": "operator_prompt", "origin": {"kind": "operator", "actor_id": person}}
    else:
        prompt |= {"kind": "internal_followup", "origin": {"kind": "system", "subsystem": author}}
    hook.calls.told(prompt, observing=hook.options.observe)
    return Answer()


def _before(hook: Hook) -> Answer:
    if hook.options.observe:
        hook.calls.observe(reports.hearsay(_request(hook, hook.given)))
        return Answer()
    given = _exactly(hook.body)
    try:
        before = hook.calls.before(_request(hook, given), can_prompt=_will_ask(given))
    except Refused as refusal:
        return Answer(BLOCK, err=messages.blocked(refusal, hook.location))
    if not before.ask_user:
        return Answer()
    why = f"The ledger's policy asks for your approval: {messages.quoted(before.reason or '')}"
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "ask",
        "permissionDecisionReason": why,
    }
    return Answer(out=json.dumps({"hookSpecificOutput": output}))


def _succeeded(hook: Hook) -> Answer:
    response = hook.given.get("tool_response")
    # Any other tool's result is data, whatever its keys are called.
    shell = members(response) if hook.given.get("tool_name") in _SHELLS else {}
    code = exit_code(shell.get("exit_code", shell.get("exitCode")))
    outcome = "interrupted" if shell.get("interrupted") is True else "error" if code else "ok"
    receipt = {"outcome": outcome, "result": response, "exit_code": code}
    receipt["still_running"] = bool(shell.get("backgroundTaskId")) or None
    output = "\n".join(map(string, (response, shell.get("stdout"), shell.get("stderr"))))
    return _finish(hook, receipt, output)


def _failed(hook: Hook) -> Answer:
    error = hook.given.get("error")
    code = _EXIT_CODE.match(string(error))
    outcome = "interrupted" if hook.given.get("is_interrupt") is True else "error"
    receipt = {"outcome": outcome, "result": error, "exit_code": exit_code(code and code[1])}
    return _finish(hook, receipt, string(error))


def _denied(hook: Hook) -> Answer:
    return _finish(hook, {"outcome": "denied", "result": hook.given.get("reason")}, "")


HANDLERS: Mapping[str, Callable[[Hook], Answer]] = {
    "UserPromptSubmit": _prompted,
    "PreToolUse": _before,
    "PostToolUse": _succeeded,
    "PostToolUseFailure": _failed,
    "PermissionDenied": _denied,
}


def _finish(hook: Hook, receipt: dict[str, Any], output: str) -> Answer:
    request = reports.hearsay(_request(hook, hook.given))
    receipt["commits"] = reports.commits_made(request["args"], output)
    receipt["elapsed_seconds"] = reports.seconds(hook.given.get("duration_ms"))
    # A second, different result under one id belongs to a call that we did not see either.
    with suppress(Conflict):
        if request["native_id"] and hook.calls.after(
            request["native_id"],
            request["session_id"],
            receipt,
            args=hook.given.get("tool_input"),
            observing=hook.options.observe,
        ):
            return Answer()
    hook.calls.overhear(request | {"message_id": _cause(hook, observing=True)}, receipt)
    return Answer()


def _exactly(body: bytes) -> dict[str, Any]:
    with naming("standard input"):
        try:
            given = members(values.parse(body.decode("utf-8-sig")))
        except UnicodeDecodeError:
            raise BadInput("not UTF-8 text") from None
        if not string(given.get("tool_name")):
            raise BadInput("tool_name: should be the name of a tool")
        if not isinstance(given.get("tool_input"), dict):
            raise BadInput("tool_input: should be an object")
        for name in ("agent_id", "cwd", "session_id", "tool_use_id"):
            if not isinstance(given.get(name), str | None):
                raise BadInput(f"{name}: should be text")
    return given


def _request(hook: Hook, given: dict[str, Any]) -> dict[str, Any]:
    agent, sub_agent = hook.options.actor or NAME, label(given.get("agent_id"))
    return reports.trace() | {
        "tool": given.get("tool_name"),
        "args": given.get("tool_input"),
        "workdir": given.get("cwd"),
        "actor": f"{agent}/{sub_agent}" if sub_agent else agent,
        "on_behalf_of": _person(hook),
        "message_id": _cause(hook, hook.options.observe),
        "session_id": label(given.get("session_id")),
        "native_id": label(given.get("tool_use_id")),
    }


def _person(hook: Hook) -> str:
    return hook.options.on_behalf_of or hook.calls.os_user


def _cause(hook: Hook, observing: bool) -> str | None:
    session_id, turn_id = (label(hook.given.get(name)) for name in ("session_id", "prompt_id"))
    return hook.calls.cause(session_id, turn_id, observing)


def _will_ask(given: dict[str, Any]) -> bool:
    # Under `claude -p` and the SDKs a program answers. With no id, we never learn the answer.
    scripted = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk")
    asks = given.get("permission_mode") in _MODES_THAT_ASK
    return asks and not scripted and bool(given.get("tool_use_id"))
