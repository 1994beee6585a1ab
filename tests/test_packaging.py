"""The product as pip installs it, run away from the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.repos import Repo
from tests.shared import ROOT


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A repository of the checkout's files as they are now, committed or not."""
    repo = Repo.init(tmp_path_factory.mktemp("packaging") / "sources")
    for name in ("ledger", "ledger_app", "projections", "queries"):
        shutil.copytree(ROOT / name, repo.path / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repo.path)
    repo.commit("Sources")
    return repo.path


def pip(*args):
    # Dependencies and the build backend come from this environment, so no index is needed.
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", *args, *options], check=True)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(sources, tmp_path, way):
    package = f"git+{sources.as_uri()}"
    if way == "wheel":
        pip("wheel", sources, "--wheel-dir", tmp_path)
        [package] = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    pip("install", package, "--target", site)

    def run(*args):
        env = os.environ | {"PYTHONPATH": str(site)}
        argv = [sys.executable, *args]
        return subprocess.run(argv, cwd=tmp_path, env=env, check=True, capture_output=True).stdout

    assert run("-c", "import queries; print(queries.__file__)").startswith(bytes(site))
    console = "ledger_app/web/console"
    for path in (*(ROOT / console).glob("*.css"), *(ROOT / console).glob("templates/*")):
        assert (site / path.relative_to(ROOT)).is_file()
    assert b"Verified: 700 events" in run(site / "bin/ledger", "demo", "--events", "700")
    assert json.loads(run(site / "bin/ledger", "verify", "--format", "json"))["ok"]
