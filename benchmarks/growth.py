"""What should cost the same in a large ledger as in a small one, and a query after new events."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import Random

from benchmarks.gate import workplace
from benchmarks.measure import command, in_turns, scratch, timed
from benchmarks.workload import observed, write_lines
from ledger import Ledger

SMALL = 1000
QUESTION = "SELECT tool, outcome, count(*) AS calls FROM tool_calls GROUP BY ALL"


def opening(folder: Path, work: Path, sizes: tuple[int, int]) -> None:
    events, numbers, chance = observed(10**6, seed=2), count(), Random(1)
    agent = {"actor": "agent-1", "workdir": str(work), "git_commit": "a" * 40, "tool": "read_file"}

    def once(size: int, step: Callable[[Ledger], object]) -> None:
        with Ledger(folder / str(size)) as ledger:
            step(ledger)

    for name, step in {
        "proof": lambda ledger: ledger.prove(chance.randint(1, ledger.size())),
        "append": lambda ledger: ledger.append(next(events)),
        "decision": lambda ledger: ledger.calls.propose(agent, args={"path": f"{next(numbers)}"}),
    }.items():
        steps = {size: partial(timed, partial(once, size, step)) for size in sizes}
        small, large = in_turns(steps, 200).values()
        print(
            f"Open, one {name} and close: {large / small:.2f} times as long at {sizes[1]:,} events "
            f"as at {sizes[0]:,} ({large * 1e3:.2f} against {small * 1e3:.2f} ms)"
        )


def asking(where: Path) -> None:
    events = observed(10**6, seed=3)

    def ask(new: int) -> float:
        with Ledger(where) as ledger:
            ledger.append(list(islice(events, new)))
        return command("sql", QUESTION, "--ledger", where).seconds

    print(f"The first query, which builds the mirror: {ask(0):.1f} s")
    after, same = in_turns({"after": partial(ask, 100), "same": partial(ask, 0)}, 11).values()
    print(
        f"The first query after 100 new events: {after / same:.2f} times one with none new "
        f"({after:.2f} against {same:.2f} s)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    with scratch(parser) as (folder, options):
        work, sizes = workplace(folder), (SMALL, options.events)
        for size in sizes:
            with Ledger.init(folder / str(size)) as ledger:
                ledger.policy.activate(work / "policy.yaml", who="operator", root=work)
                ledger.append_file(write_lines(folder / "events.jsonl", observed(size)))
        opening(folder, work, sizes)
        asking(folder / str(options.events))
