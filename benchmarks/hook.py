"""Claude Code's hook, a process for every tool call, against a Python that does nothing."""

import argparse
import json
import os
import subprocess
import sys
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.gate import workplace
from benchmarks.measure import in_turns, scratch, timed
from ledger import Ledger
from tests.servers import serving


def measure(folder: Path) -> None:
    repository, numbers = workplace(folder), count()

    def python(*args: str, stdin: str = "") -> float:
        # As `ledger hook install` has it run.
        run = partial(subprocess.run, [sys.executable, "-I", *args], check=True, text=True)
        return timed(lambda: run(input=stdin))

    def hook(location: str, work: object) -> float:
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(work)}
        event |= {"tool_name": "Read", "tool_input": {"file_path": f"{work}/policy.yaml"}}
        event |= {"tool_use_id": f"toolu_{next(numbers)}"}
        words = ("-m", "ledger_app", "hook", "claude-code", "--ledger", location)
        return python(*words, stdin=json.dumps(event))

    with Ledger.init(folder / "ledger") as ledger, serving(ledger) as server:
        ledger.policy.activate(repository / "policy.yaml", who="operator", root=repository)
        os.environ["LEDGER_TOKEN"] = server.tokens["writer"]
        steps = {
            "bare": partial(python, "-c", "pass"),
            "against a server": partial(hook, server.url, "/usr/share"),
            "the same, in a Git repository": partial(hook, server.url, repository),
            "on a local ledger, in a Git repository": partial(hook, ledger.location, repository),
        }
        cost = in_turns(steps, 50)
        assert sum(1 for _ in ledger.records(types=["call.started"])) == next(numbers)
    bare = cost.pop("bare")
    for name, seconds in cost.items():
        print(
            f"The hook, {name}: {seconds / bare:.1f} bare starts "
            f"({seconds * 1e3:.0f} against {bare * 1e3:.1f} ms)"
        )


if __name__ == "__main__":
    with scratch(argparse.ArgumentParser(description=__doc__)) as (folder, _):
        measure(folder)
