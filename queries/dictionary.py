"""What each view and column means, read from the comments in the views' own SQL."""

import re
from importlib.resources import files
from itertools import takewhile
from typing import NamedTuple

VIEWS = (
    *("events", "tool_calls", "decisions", "approvals", "receipts", "refusals"),
    *("reviews", "snapshots", "policies", "freezes", "capabilities", "authorizations"),
    *("admissions", "queue", "call_causes", "transcript"),
    *("assignments", "presentation_facts", "statement_approvals", "statements", "revocations"),
    *("units", "broker_requests"),
    *("call_commits", "git_commits", "git_changes", "cited_files", "spans"),
)

_COLUMN = re.compile(r"(\w+),? +-- (.+)$", re.MULTILINE)


class View(NamedTuple):
    name: str
    meaning: str
    columns: dict[str, str]


def source(name: str) -> str:
    return files("queries").joinpath(f"views/{name}.sql").read_text("utf-8")


def describe(name: str) -> View:
    text = source(name)
    heading = takewhile(lambda line: line.startswith("-- "), text.splitlines())
    return View(name, " ".join(line[3:] for line in heading), dict(_COLUMN.findall(text)))


def as_markdown() -> str:
    lines = [
        "# Views",
        "",
        "`make docs` writes this page from the comments in `queries/views/`.",
        "[SQL](sql.md) shows how to use the views.",
    ]
    for view in map(describe, VIEWS):
        lines += ["", f"## {view.name}", "", view.meaning, "", "| Column | Meaning |", "|---|---|"]
        lines += [f"| `{column}` | {meaning} |" for column, meaning in view.columns.items()]
    return "\n".join(lines)
