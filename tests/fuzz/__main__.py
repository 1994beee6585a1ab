"""The long form: `python -m tests.fuzz [--seconds N] [TARGET...]`."""

import argparse
import re
import subprocess
import sys
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.fuzz.target import INPUT_BYTES_MAX
from tests.fuzz.targets import TARGETS
from tests.shared import ROOT

KEPT = ROOT / ".fuzz"


def fuzz_parser(name, seconds, scratch):
    """What reaches new code is kept for the next run, and so is an input that fails."""
    target, seeds, corpus = TARGETS[name](scratch), scratch / "seeds", KEPT / name
    seeds.mkdir()
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in (*target.seeds(), *target.public_seeds()):
        (seeds / sha256(seed).hexdigest()).write_bytes(seed)
    flags = {
        "max_total_time": seconds,
        "max_len": INPUT_BYTES_MAX,
        "timeout": 20,
        "artifact_prefix": f"{corpus}-",
        "print_final_stats": 1,
    }
    command = [sys.executable, "-m", "tests.fuzz.guided", name, scratch, corpus, seeds]
    command += [f"-{flag}={value}" for flag, value in flags.items()]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = done.stdout.decode(errors="replace")
    if done.returncode:
        failure = re.sub(r"(?m)^(#\d+\t|INFO: |0x).*\n", "", said)
        print(f"{name}: FAILED\n{failure}", flush=True)
        return False
    target.finish()
    runs = int(re.search(r"executed_units: (\d+)", said)[1])
    edges = int(re.findall(r"cov: (\d+)", said)[-1])
    print(f"{name}: {runs:,} inputs in {seconds} s reached {edges:,} edges", flush=True)
    return True


def fuzz_api(_, seconds, scratch):
    from tests.fuzz.requesting import fuzz_for

    statuses = fuzz_for(seconds, scratch)
    print(f"api: {statuses.total():,} requests, by status {dict(sorted(statuses.items()))}")
    return True


def try_large_sizes(*_):
    command = [sys.executable, "-m", "pytest", "-q", "tests/limits/large_sizes.py"]
    return subprocess.run(command, cwd=ROOT).returncode == 0


def main():
    names = dict.fromkeys(TARGETS, fuzz_parser) | {"api": fuzz_api, "sizes": try_large_sizes}
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(names))
    given = parser.parse_args()
    if unknown := set(given.targets) - set(names):
        parser.error(f"no target is named {min(unknown)}; there are {', '.join(names)}")
    passed = True
    for name in given.targets or names:
        with TemporaryDirectory() as scratch:
            passed &= names[name](name, given.seconds, Path(scratch))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
