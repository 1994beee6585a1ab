"""A generated fortnight at a small shop, recorded through the same paths as real logs."""

import shutil
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from random import Random
from typing import Any

import orjson

from ledger import BadInput, Ledger, times
from ledger.progress import Progress
from ledger_app.demo import agent_logs, governed, traffic
from ledger_app.demo.repository import build_repository


@dataclass(frozen=True)
class Demo:
    ledger: str
    events: int
    repo: str
    traces: str
    logs: str


def generate(location: str | None, events: int, progress: Progress) -> Demo:
    with Ledger(location, create=True) as ledger:
        folder = Path(ledger.location, "demo")
        if ledger.size() > 1:
            raise BadInput(
                f"the ledger at {ledger.location} is not empty, and made-up events could never "
                "be taken out of it. Name a new folder with --ledger"
            )
        if folder.exists():
            raise BadInput(f"{folder} is there already. Name a new folder with --ledger")
        repo, logs, traces = folder / "repo", folder / "logs", folder / "traces.jsonl"
        start = times.now().replace(hour=9, minute=0, second=0, microsecond=0) - timedelta(days=14)
        try:
            commits = build_repository(repo, start)
        except BadInput:
            # So that the same command works once Git is installed.
            shutil.rmtree(folder)
            raise

        logs.mkdir()
        _write(logs / "claude-code.jsonl", agent_logs.claude_code_transcript(commits))
        _write(logs / "codex.jsonl", agent_logs.codex_rollout(commits))
        _write(traces, agent_logs.support_trace(start, commits))
        ledger.import_logs(logs, traces)
        governed.run_the_desk(ledger, repo)

        story = traffic.Traffic(Random(7), start, commits, max(0, events - ledger.size()))
        observed = folder / "observed.jsonl"
        with observed.open("wb") as event_lines, traces.open("ab") as span_lines:
            for number, (call_events, spans) in enumerate(story.calls()):
                event_lines.writelines(map(_line, call_events))
                span_lines.writelines(map(_line, spans))
                if number % 1024 == 0:
                    progress("Generating", story.made, story.wanted)
        ledger.append_file(observed, progress=progress)
        return Demo(ledger.location, ledger.size(), str(repo), str(traces), str(logs))


def _line(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z)


def _write(path: Path, values: list[Any]) -> None:
    path.write_bytes(b"".join(map(_line, values)))
