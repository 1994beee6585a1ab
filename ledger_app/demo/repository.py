"""The shop's Git repository."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from ledger.git import run_git


@dataclass(frozen=True)
class Commit:
    hash: str
    subject: str
    at: datetime


_PRICING = "def total(lines):\n    return {}\n"
_SUM = "sum(line.price * line.count for line in lines)"
_POLICY = """\
schema: agent.guard-policy.v1
protected_paths: [rules]
hard_deny_tools: [delete_customer]
rules: {low: allow, medium: audit, high: require_approval, critical: require_approval}
tools:
  issue_refund: {effect: external_send}
  update_ticket: {effect: write}
review: {sample_rate: 1}
"""
# The day, the author, the subject and the files.
_HISTORY = (
    (
        0,
        "shop-team",
        "Open the shop",
        {"README.md": "# Shop\n", "shop/pricing.py": _PRICING.format(_SUM)},
    ),
    (
        1,
        "shop-team",
        "Set the refund limits",
        {"rules/refunds.yaml": "needs_approval_over: 100\n", "rules/policy.yaml": _POLICY},
    ),
    (
        4,
        "claude-code",
        "Round totals to whole cents",
        {"shop/pricing.py": _PRICING.format(f"round({_SUM}, 2)")},
    ),
    (8, "codex", "Retry failed payments", {"shop/payments.py": "RETRIES = 3\n"}),
    (
        11,
        "shop-team",
        "Lower the refund limit",
        {"rules/refunds.yaml": "needs_approval_over: 50\n"},
    ),
)


def build_repository(path: Path, start: datetime) -> list[Commit]:
    path.mkdir(parents=True)
    run_git(path, "init", "--quiet", "--template=")
    run_git(path, "symbolic-ref", "HEAD", "refs/heads/main")
    # fast-import takes authors and dates as data, so the user's own Git settings play no part.
    script = ""
    for day, author, subject, files in _HISTORY:
        seconds = int((start + timedelta(days=day)).timestamp())
        script += (
            f"commit refs/heads/main\ncommitter {author} <{author}@example.com> {seconds} +0000\n"
        )
        script += _data(f"{subject}\n")
        script += "".join(f"M 100644 inline {name}\n{_data(text)}" for name, text in files.items())
    run_git(path, "fast-import", "--quiet", stdin=script.encode())
    run_git(path, "read-tree", "--reset", "-u", "HEAD")
    hashes = run_git(path, "rev-list", "--reverse", "HEAD").decode().split()
    return [
        Commit(full, subject, start + timedelta(days=day))
        for full, (day, _, subject, _) in zip(hashes, _HISTORY, strict=True)
    ]


def head_at(commits: list[Commit], moment: datetime) -> str:
    return [commit for commit in commits if commit.at <= moment][-1].hash


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"
