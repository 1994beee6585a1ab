"""Import, verify, rebuild and export at two sizes, to see that time is linear and memory flat."""

import argparse
import json
import os
import re
import shutil
from datetime import timedelta
from pathlib import Path
from random import Random

from benchmarks.measure import Cost, command, scratch
from benchmarks.workload import START, transcript

SESSION_EVENTS = 10_000
# So many logs are on the disk at once. Each lot is one command, whose start is a small part of it.
LOT_EVENTS = 1_000_000
READERS = {
    "verify": ("verify",),
    "verify again": ("verify",),
    "rebuild": ("rebuild",),
    "export": ("export", "events", "--as", "jsonl", "--out"),
}


def write_logs(folder: Path, sessions: range) -> None:
    """One transcript over and over, with other ids on other days: JSON is slow to write."""
    lines = list(transcript(0, SESSION_EVENTS))
    parts = re.split(r"(?<=toolu_)\w+", "".join(json.dumps(line) + "\n" for line in lines))
    form = "%s".join(parts)
    folder.mkdir()
    for session in sessions:
        chance, day = Random(session), START.date() + timedelta(days=session)
        calls = [chance.randbytes(12).hex() for _ in range(SESSION_EVENTS // 2)]
        text = form.replace(lines[0]["sessionId"], chance.randbytes(16).hex())
        text = text.replace(str(START.date()), str(day))
        ids = tuple(call for call in calls for _ in ("asked", "answered"))
        (folder / f"{session}.jsonl").write_text(text % ids)


def grow(folder: Path, have: int, want: int) -> list[Cost]:
    """Import more events into the same ledger."""
    costs = []
    for start in range(have, want, LOT_EVENTS):
        stop = min(start + LOT_EVENTS, want)
        write_logs(logs := folder / "logs", range(start // SESSION_EVENTS, stop // SESSION_EVENTS))
        costs.append(command("import", logs, "--ledger", folder / "ledger", "--format", "json"))
        assert json.loads(costs[-1].output)["new_events"] == stop - start
        print(f"  up to {stop:,}: {costs[-1].seconds / (stop - start) * 1e6:.0f} us an event")
        shutil.rmtree(logs)
    return costs


def uncache(path: Path) -> None:
    """So that both sizes are read from the disk: only the smaller is sure to fit in memory."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(folder: Path, count: int, imports: list[Cost], names: list[str]) -> dict[str, float]:
    """Seconds an event."""
    where, out = folder / "ledger", folder / "export.jsonl"
    costs = {"import": Cost(sum(c.seconds for c in imports), max(c.peak_mb for c in imports), "")}
    for name in names:
        if name != "verify again":
            uncache(where / "log.db")
        args = (*READERS[name], out) if name == "export" else READERS[name]
        costs[name] = command(*args, "--ledger", where, "--format", "json")
    print(f"{count:,} events, each command a whole process")
    for name, cost in costs.items():
        print(f"  {name:12} {cost.seconds:7.1f} s {cost.peak_mb:5.0f} MB")
    size = sum(path.stat().st_size for path in where.rglob("*") if path.is_file())
    print(f"  on disk: {size / count:,.0f} bytes an event", flush=True)
    # Or the next `verify` would have a mirror to check too.
    shutil.rmtree(where / "cache")
    out.unlink(missing_ok=True)
    return {name: cost.seconds / count for name, cost in costs.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=f"{__doc__} It needs 3 KB of disk an event.")
    parser.add_argument("--events", type=int, nargs=2, default=[1_000_000, 10_000_000])
    parser.add_argument(
        "--then", nargs="*", choices=READERS, default=list(READERS), help="after the import"
    )
    with scratch(parser) as (folder, options):
        few, many = options.events
        imports = grow(folder, 0, few)
        small = measure(folder, few, imports, options.then)
        large = measure(folder, many, imports + grow(folder, few, many), options.then)
    for name in small:
        print(f"{name}: {large[name] / small[name]:.2f} times as long an event in the larger")
