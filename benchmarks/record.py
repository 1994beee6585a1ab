"""Durable appends against bare SQLite commits, then a large ledger from end to end."""

import argparse
import json
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

from benchmarks.measure import bare_commit, command, interleaved
from ledger import Ledger

QUESTION = "SELECT tool, outcome, count(*) AS calls FROM tool_calls GROUP BY ALL"


def observed(count: int) -> Iterator[dict[str, object]]:
    """Calls of three events each. Ids are random, which is the worst case for the indexes."""
    chance, start = Random(1), datetime(2026, 1, 1, tzinfo=UTC)
    for number in range(count):
        if number % 60 == 0:
            session = {"session_id": f"s{number}", "trace_id": chance.randbytes(16).hex()}
        if number % 3 == 0:
            call_id = chance.randbytes(12).hex()
        args = {"command": f"pytest -q tests/test_{number // 3}.py"}
        own = (
            {"type": "call.decided", "tool": f"tool{number % 7}", "args": args, "action": "audit"},
            {"type": "call.started", "args": args},
            {"type": "call.finished", "outcome": "ok", "result": "12 passed", "exit_code": 0},
        )[number % 3]
        at = (start + timedelta(seconds=number)).isoformat()
        yield {"call_id": call_id, "occurred_at": at, "actor": "agent-1", **session, **own}


def single_appends(folder: Path) -> None:
    events = iter(list(observed(10_000)))
    with Ledger.init(folder / "single") as ledger:
        steps = {
            "bare": bare_commit(folder / "bare.db"),
            "ours": lambda: ledger.append(next(events)),
        }
        for name, count in (("first 1,000", 1000), ("next 9,000", 9000)):
            cost = interleaved(steps, count)
            print(
                f"One durable append, {name}: {cost['bare'] / cost['ours']:.2f} of bare SQLite's "
                f"rate ({1 / cost['ours']:,.0f} against {1 / cost['bare']:,.0f} a second)"
            )


def at_scale(folder: Path, count: int) -> None:
    source, where = folder / "events.jsonl", ("--ledger", folder / "large")
    with source.open("w") as file:
        file.writelines(json.dumps(event) + "\n" for event in observed(count))
    print(f"\n{count:,} events, each command a whole process")
    for name, args in {
        "append": ("append", source),
        "verify": ("verify",),
        "first query, which builds the mirror": ("sql", QUESTION),
        "the same query again": ("sql", QUESTION),
        "verify, with the mirror": ("verify",),
        "rebuild": ("rebuild",),
    }.items():
        cost = command(*args, *where)
        print(
            f"  {name:37} {cost.seconds:6.1f} s {count / cost.seconds:10,.0f} events/s"
            f" {cost.peak_mb:5.0f} MB"
        )
    sizes = [path.stat().st_size for path in where[1].rglob("*") if path.is_file()]
    print(f"  on disk: {sum(sizes) / count:,.0f} bytes an event")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--folder", default=".", help="on a real disk: tmpfs never syncs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.folder) as scratch:
        single_appends(Path(scratch))
        at_scale(Path(scratch), options.events)
