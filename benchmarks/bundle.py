"""Writing and verifying evidence bundles, at two sizes, to show that the time is linear."""

import argparse
import tempfile
from datetime import timedelta
from pathlib import Path

from benchmarks.measure import command
from benchmarks.workload import START, observed, write_lines


def at_scale(folder: Path, count: int) -> None:
    source, where = folder / "events.jsonl", ("--ledger", folder / "ledger")
    write_lines(source, observed(count))
    command("append", source, *where)
    source.unlink()
    key, whole = command("key", *where).output.strip(), folder / "whole"
    # The events are a second apart. Leaving out the ends makes the export look for context.
    start, end = ((START + timedelta(seconds=count * share)).isoformat() for share in (0.05, 0.95))
    period = ("--from", start, "--to", end)
    print(f"\n{count:,} events, each command a whole process")
    for name, args in {
        "export bundle": ("export", "bundle", "--out", whole, *where),
        "verify --bundle": ("verify", "--bundle", whole, "--key", key),
        "sql on the bundle": ("sql", "SELECT count(*) FROM tool_calls", "--ledger", whole),
        "export bundle, 90% of it": ("export", "bundle", "--out", folder / "most", *period, *where),
    }.items():
        cost = command(*args)
        print(
            f"  {name:25} {cost.seconds:6.1f} s {count / cost.seconds:10,.0f} events/s"
            f" {cost.peak_mb:5.0f} MB"
        )
    sizes = [path.stat().st_size for path in whole.rglob("*") if path.is_file()]
    print(f"  on disk: {sum(sizes) / count:,.0f} bytes an event")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--folder", default=".", help="on a real disk, with 4 KB free an event")
    options = parser.parse_args()
    for events in options.events:
        with tempfile.TemporaryDirectory(prefix=".bench-", dir=options.folder) as scratch:
            at_scale(Path(scratch), events)
