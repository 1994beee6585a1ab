"""A server with a folder of its own, and beside its ledger a file that it must never reach."""

import os
from contextlib import chdir, contextmanager
from pathlib import Path

from tests.servers import serving

SECRET = "what-the-decoy-holds"


@contextmanager
def fenced(ledger, folder):
    """`ledger` is in `folder`/ledger. Relative paths start deep enough to stay in `folder`."""
    start, decoy = folder / "tmp/a/b/c/d", folder / "decoy"
    start.mkdir(parents=True)
    decoy.mkdir()
    for name in ("a.csv", "schema.sql", "load.sql"):
        (decoy / name).write_text(f"SELECT '{SECRET}' {SECRET}")
    before = _listing(decoy)
    env = os.environ | {
        "FENCE_FOLDER": str(folder.resolve()),
        "PYTHONPATH": str(Path(__file__).parent / "fence"),
        "HOME": str(folder / "tmp"),
        "TMPDIR": str(folder / "tmp"),
    }
    try:
        with chdir(start), serving(ledger, "--sql-seconds", 5, env=env) as server:
            server.decoy = decoy
            yield server
    finally:
        trespasses = (folder / "trespasses").read_text()
        assert not trespasses, trespasses
    assert _listing(decoy) == before
    assert [path for path in (folder / "tmp").rglob("*") if not path.is_dir()] == []


def _listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
