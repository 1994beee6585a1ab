"""Real Git repositories for tests, the same whatever the user has configured."""

import os
import subprocess
from pathlib import Path

from tests.shared import program

ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Ada",
    "GIT_AUTHOR_EMAIL": "ada@example.com",
    "GIT_AUTHOR_DATE": "2026-03-01T10:30:00+01:00",
    "GIT_COMMITTER_NAME": "Grace",
    "GIT_COMMITTER_EMAIL": "grace@example.com",
    "GIT_COMMITTER_DATE": "2026-03-02T09:30:00Z",
}


class Repo:
    """A repository that can be passed wherever a path can."""

    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def init(cls, path, *options):
        repo = cls(path)
        repo.path.mkdir(parents=True)
        repo.git("init", "--initial-branch=main", *options)
        return repo

    def __fspath__(self):
        return str(self.path)

    def __str__(self):
        return str(self.path)

    def git(self, *args, stdin=b""):
        done = subprocess.run(
            [program("git"), "-C", self.path, *args],
            input=stdin,
            capture_output=True,
            env={"PATH": os.environ["PATH"], **ENVIRONMENT},
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def commit(self, message, files=None, *options):
        """Write `files` (a text of None deletes one), commit everything, and return the hash."""
        for name, text in (files or {}).items():
            path = self.path / name
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--file=-", *options, stdin=message.encode())
        return self.git("rev-parse", "HEAD")

    def clone(self, path, *options):
        self.git("clone", *options, self.path.as_uri(), path)
        return Repo(path)
