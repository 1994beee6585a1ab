"""The long form: `python -m tests.torture`."""

import argparse
import secrets
import shutil
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.postgres import Postgres
from tests.torture.harness import torture
from tests.torture.places import InFolder, InPostgres
from tests.torture.plan import PLAN
from tests.torture.warm import WarmParent

_ROW = "{:26}{:>8}{:>8}{:>9}"


def shares(names, kills):
    """In the plan's proportions, and adding up to `kills` exactly."""
    whole, so_far, given = sum(PLAN[name].long for name in names), 0, 0
    for name in names:
        so_far += PLAN[name].long
        if own := so_far * kills // whole - given:
            yield name, own
        given += own


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.torture", description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", default=secrets.token_hex(4))
    parser.add_argument("--only", default="", help="the kinds whose name has this in it")
    options = parser.parse_args()
    names = [name for name in PLAN if options.only in name]
    if not names or options.kills < 1:
        parser.error(f"give at least one kill, and one of: {'; '.join(PLAN)}")

    scratch, began, rows = Path(tempfile.mkdtemp(prefix="ledger-torture-")), time.monotonic(), []
    print(f"Seed {options.seed}. A failure leaves its ledger in {scratch}")
    print(_ROW.format("kind", "kills", "misses", "seconds"), flush=True)
    with ExitStack() as stack:
        parent, server = stack.enter_context(closing(WarmParent())), None
        for name, kills in shares(names, options.kills):
            share, started = PLAN[name], time.monotonic()
            if share.in_postgres and not server:
                server = Postgres()
                stack.callback(server.remove)
                server.start()
            folder = Path(tempfile.mkdtemp(dir=scratch))
            place = InPostgres(folder, server) if share.in_postgres else InFolder(folder)
            tally = torture(parent, share.kind, place, folder, kills, f"{options.seed}/{name}")
            shutil.rmtree(folder)
            rows.append((tally.hits, tally.misses))
            print(_ROW.format(name, *rows[-1], round(time.monotonic() - started)), flush=True)
    scratch.rmdir()
    print(_ROW.format("all", *map(sum, zip(*rows, strict=True)), round(time.monotonic() - began)))
    print(f"Every check held after every kill, with seed {options.seed}.")


if __name__ == "__main__":
    main()
