import subprocess
from contextlib import closing

import pytest

from tests.shared import program, unavailable
from tests.torture.disks import Disk
from tests.torture.gates import Gates
from tests.torture.warm import WarmParent


@pytest.fixture(scope="session")
def parent():
    with closing(WarmParent()) as warm:
        yield warm


@pytest.fixture(scope="session")
def _parent_with_own_mounts():
    unshare = [program("unshare"), "--map-root-user", "--mount"]
    tried = subprocess.run(
        [*unshare, program("mount"), "-t", "tmpfs", "x", "/tmp"], stderr=subprocess.PIPE
    )
    if tried.returncode:
        unavailable(f"nothing can be mounted in a namespace here: {tried.stderr.decode()}")
    with closing(WarmParent(*unshare)) as warm:
        yield warm


@pytest.fixture
def disk(_parent_with_own_mounts, tmp_path):
    with closing(Disk(_parent_with_own_mounts, tmp_path / "disk")) as mounted:
        yield mounted


@pytest.fixture
def gates(parent, tmp_path):
    """A governed ledger with a call that may start."""
    return Gates(parent, tmp_path)


@pytest.fixture
def gates_on_disk(disk, tmp_path):
    """The same, on `disk`."""
    made = Gates(disk.parent, tmp_path)
    made.home = disk.take(made.home)
    return made
