"""A small file system that only one warm parent's children see, so nothing real fills up."""

import errno
import resource
import shutil
import subprocess
from pathlib import Path

PAGE = resource.getpagesize()


class Disk:
    def __init__(self, parent, path):
        self.parent, self.path = parent, path
        path.mkdir()
        self._run("mount", "-t", "tmpfs", "-o", "size=8m", "small", path)

    def seen(self, path):
        """A path on it, as the test's own process reaches it."""
        return Path(f"/proc/{self.parent.pid}/root", path.relative_to("/"))

    def take(self, folder):
        shutil.copytree(folder, self.seen(self.path / folder.name))
        return self.path / folder.name

    def fill(self, pages_left=0):
        with self.seen(self.path / "ballast").open("ab", buffering=0) as ballast:
            try:
                for _ in range(9):
                    ballast.write(bytes(2**20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            else:
                raise AssertionError("this is not the small disk")
            ballast.truncate(ballast.tell() - pages_left * PAGE)

    def free(self):
        self.seen(self.path / "ballast").unlink()

    def make_read_only(self):
        """Root ignores a file's mode, but not this."""
        self._run("mount", "-o", "remount,bind,ro", self.path)

    def make_writable(self):
        self._run("mount", "-o", "remount,bind,rw", self.path)

    def close(self):
        self._run("umount", "--lazy", self.path)

    def _run(self, *argv):
        ended = self.parent.run((subprocess.check_call, argv))
        assert ended.code == 0, ended


def files_limited_to(size):
    """A job after which no file can be written beyond `size` bytes."""
    return resource.setrlimit, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY)
