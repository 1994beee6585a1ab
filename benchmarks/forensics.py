"""Checks, one explanation and a typical question, on a large demo whose mirror is current.

With --real-sized, how memory and time grow from a tenth of the events to all of them.
"""

import argparse
import json
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import queries
from benchmarks.measure import command, in_turns
from benchmarks.real_sized import call_id, session_id, write_sessions
from queries.check_runner import BUILT_IN

# For each tool and outcome, how many calls there were.
OURS = """
SELECT tool, outcome, count(*) FROM decisions JOIN receipts USING (call_id, capture)
GROUP BY ALL ORDER BY ALL"""
OVER_JSON = """
WITH stored AS NOT MATERIALIZED (SELECT stream, type, CAST(record AS TEXT) AS record FROM events)
SELECT d.record ->> '$.data.tool', r.record ->> '$.data.outcome', count(*)
FROM stored d JOIN stored r USING (stream)
WHERE d.type = 'call.decided' AND r.type = 'call.finished'
GROUP BY 1, 2 ORDER BY 1, 2"""


def best_of_three(db: object, query: str) -> tuple[float, list[object]]:
    runs = []
    for _ in range(3):
        began = time.perf_counter()
        rows = db.execute(query).fetchall()
        runs.append(time.perf_counter() - began)
    return min(runs), rows


def measure(folder: Path, events: int) -> None:
    where = ("--ledger", folder)
    if not folder.exists():
        command("demo", "--events", events, "--format", "json", *where)
    command("sql", "SELECT 1", *where)
    print(f"The demo with {events:,} events, each command a whole process")
    repo = ("--repo", folder / "demo/repo")
    for name, args in {
        "all checks": ("check", *repo, "--format", "json"),
        "explain": ("explain", "triage-pr", *repo),
        "timeline of a session": ("timeline", "--session", "issue-triage"),
        "blame": ("blame", "HEAD", *repo),
    }.items():
        # The demo holds incidents, so its checks fail.
        cost = command(*args, *where, codes=(0, 1))
        assert name != "all checks" or len(json.loads(cost.output)) == len(BUILT_IN)
        print(f"  {name:22} {cost.seconds:6.1f} s {cost.peak_mb:6.0f} MB")

    with queries.connect(folder) as db, closing(sqlite3.connect(folder / "log.db")) as stored:
        (ours, rows), (theirs, same) = best_of_three(db, OURS), best_of_three(stored, OVER_JSON)
    assert rows == same
    print(
        f"A group-and-join: {theirs / ours:.1f} times the speed of SQLite over the stored JSON "
        f"({ours * 1e3:,.0f} against {theirs * 1e3:,.0f} ms)"
    )


def real_sized(folder: Path, events: int) -> dict[str, tuple[object, ...]]:
    """The commands to measure, on a ledger whose cache is current."""
    where = ("--ledger", folder / "ledger")
    if not folder.exists():
        write_sessions(folder, events)
        command("init", *where)
        command("import", folder / "logs", *where, quiet=True)
        shutil.rmtree(folder / "logs")
    command("sql", "FROM base.activities, base.secrets LIMIT 1", *where, quiet=True)
    command("explain", call_id(0, 0), *where)
    listing = ["git", "-C", folder / "repo", "ls-tree", "-r", "--name-only", "HEAD"]
    file = subprocess.check_output(listing, text=True).splitlines()[0]
    return {
        "report": ("report", *where),
        "check": ("check", *where),
        "blame": ("blame", "HEAD", "--repo", folder / "repo", *where),
        "its lines": ("blame", file, "--lines", "--repo", folder / "repo", *where),
        "explain": ("explain", call_id(1, 30), *where),
        "timeline": ("timeline", "--session", session_id(1), *where),
    }


def measure_growth(folder: Path, events: int) -> None:
    sizes = {f"{size:,}": real_sized(folder / str(size), size) for size in (events // 10, events)}
    print(f"Real-sized content, at {' and '.join(sizes)} events, each command a whole process")
    for name in next(iter(sizes.values())):
        peaks = dict.fromkeys(sizes, 0.0)

        def run(size: str, name: str = name, peaks: dict[str, float] = peaks) -> float:
            cost = command(*sizes[size][name])
            peaks[size] = max(peaks[size], cost.peak_mb)
            return cost.seconds

        rounds = 5 if name in ("explain", "timeline") else 1
        small, large = in_turns({size: partial(run, size) for size in sizes}, rounds).values()
        memory = " and ".join(f"{peak:4.0f}" for peak in peaks.values())
        print(
            f"  {name:9} {small:5.1f} and {large:5.1f} s, {large / small:4.1f} times; {memory} MB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, help="default: 1,000,000, or 20,000 if real-sized")
    parser.add_argument("--real-sized", action="store_true")
    parser.add_argument("--keep", metavar="DIR", help="make the ledgers here, or reuse them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as scratch:
        folder = Path(options.keep or f"{scratch}/demo")
        if options.real_sized:
            measure_growth(folder, options.events or 20_000)
        else:
            measure(folder, options.events or 1_000_000)
