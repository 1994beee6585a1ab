"""Public logs and vectors, which live beside the checkout and not in it."""

import csv
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


def unavailable(reason):
    """Skip on a developer's machine; in CI nothing may be missing."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def data(relative):
    path = SHARED / "data" / relative
    if not path.exists():
        unavailable(f"../shared/data/{relative} is absent")
    return path


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


def expected(folder):
    """The rows of EXPECTED.tsv for one kind of log."""
    with data("real/EXPECTED.tsv").open(newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [row for row in rows if row["file"].startswith(f"{folder}/")]
