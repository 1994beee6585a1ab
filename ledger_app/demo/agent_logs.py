"""What the shop's agents wrote down themselves, each in its own format."""

import json
from datetime import datetime, timedelta
from typing import Any

from ledger_app.demo.otlp import export, span
from ledger_app.demo.repository import Commit, Repository

_WORKDIR = "/srv/shop"


def claude_code_transcript(repo: Repository) -> list[dict[str, Any]]:
    made = repo.commits["rounding"]
    edit = {
        "file_path": f"{_WORKDIR}/shop/pricing.py",
        "old_string": "sum(",
        "new_string": "round(sum(",
    }
    steps = [
        ("Read", {"file_path": edit["file_path"]}, "def total(lines): ...", False),
        ("Bash", {"command": "pytest -q"}, "Exit code 1\n1 failed, 11 passed", True),
        (
            "Bash",
            {"command": "rm -rf tests/"},
            "The user doesn't want to proceed with this tool use.",
            True,
        ),
        ("Edit", edit, "The file has been updated.", False),
        ("Bash", {"command": "pytest -q"}, "12 passed", False),
        ("Bash", {"command": f"git commit -am '{made.subject}'"}, _commit_summary(made), False),
        ("Bash", {"command": "git push --force"}, "Permission to use Bash has been denied.", True),
    ]
    messages: list[tuple[str, Any]] = [("user", "Totals are a cent out. Fix it and commit.")]
    for number, (tool, args, result, failed) in enumerate(steps, 1):
        use = f"toolu_demo{number:04}"
        answer = {"type": "tool_result", "tool_use_id": use, "content": result, "is_error": failed}
        messages.append(
            ("assistant", [{"type": "tool_use", "id": use, "name": tool, "input": args}])
        )
        messages.append(("user", [answer]))
    return [
        {
            "type": role,
            "uuid": f"demo-line-{number:04}",
            "parentUuid": f"demo-line-{number - 1:04}" if number else None,
            "sessionId": "rounding-fix",
            "timestamp": made.at + timedelta(seconds=20 * (number - 12)),
            "cwd": _WORKDIR,
            "version": "2.1.0",
            "isSidechain": False,
            "message": {"role": role, "content": content},
        }
        for number, (role, content) in enumerate(messages)
    ]


def codex_rollout(repo: Repository) -> list[dict[str, Any]]:
    made = repo.commits["retries"]
    ran = "Process exited with code 0\nOutput:\n"
    steps = [
        ("rg -n charge shop/", ran + "shop/pricing.py:1"),
        ("curl -X POST https://pay.example/v1/charge", "exec command rejected by user"),
        ("echo 'RETRIES = 3' > shop/payments.py", ran),
        (f"git add -A && git commit -m '{made.subject}'", ran + _commit_summary(made)),
    ]
    git = {"commit_hash": repo.commits["rounding"].hash, "branch": "main"}
    prompt = [{"type": "input_text", "text": "Make failed payments retry."}]
    lines: list[tuple[str, Any]] = [
        (
            "session_meta",
            {"id": "payment-retries", "cwd": _WORKDIR, "cli_version": "0.139.0", "git": git},
        ),
        ("response_item", {"type": "message", "role": "user", "content": prompt}),
    ]
    for number, (command, output) in enumerate(steps, 1):
        call = {"call_id": f"call_demoPaymentRetries{number:04}"}
        asked = {"name": "exec_command", "arguments": json.dumps({"cmd": command})}
        lines.append(("response_item", {"type": "function_call", **call, **asked}))
        lines.append(("response_item", {"type": "function_call_output", **call, "output": output}))
    return [
        {"timestamp": made.at + timedelta(seconds=15 * (n - 9)), "type": kind, "payload": payload}
        for n, (kind, payload) in enumerate(lines)
    ]


def support_trace(at: datetime, repo: Repository) -> list[dict[str, Any]]:
    trace = "5b8efff798038103d269b633813fc60c"
    agent = {
        "gen_ai.agent.name": "support-agent",
        "gen_ai.conversation.id": "ticket-4711",
        "vcs.ref.head.revision": repo.head_at(at),
    }
    root = span(trace, f"{1:016x}", "invoke_agent support-agent", at, 6.0, agent)
    spans = [root]
    for number, (tool, failure) in enumerate(
        (("get_order", None), ("track_parcel", "timed out")), 2
    ):
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": json.dumps({"order": 4711}),
        }
        began = at + timedelta(seconds=number)
        child = span(
            trace, f"{number:016x}", f"execute_tool {tool}", began, 0.8, attributes, failure
        )
        spans.append(child | {"parentSpanId": root["spanId"]})
    return [export("support-agent", spans)]


def _commit_summary(commit: Commit) -> str:
    return f"[main {commit.hash[:7]}] {commit.subject}\n 1 file changed, 1 insertion(+)"
