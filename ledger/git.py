"""Running the `git` program on a repository that may belong to the party under audit."""

import os
import subprocess

from ledger.errors import BadInput

_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_GRAFT_FILE": os.devnull,
    "GIT_OPTIONAL_LOCKS": "0",
    # A partial clone fetches what it lacks, through a program that its own config names.
    # The empty list of protocols stops that in releases which predate the first setting.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
}
_OPTIONS = (
    "--no-pager",
    *("-c", "core.fsmonitor=false"),
    *("-c", f"core.hooksPath={os.devnull}"),
    # Both can give a commit other parents or content than its hash vouches for.
    *("-c", "core.useReplaceRefs=false"),
    *("-c", "core.commitGraph=false"),
)


def run_git(repo: str | os.PathLike[str], *args: str, stdin: bytes = b"") -> bytes:
    """What a git command prints. A failure raises BadInput, with git's own reason.

    Use plumbing commands: `log` and `diff` obey display settings, and `status` runs the
    repository's clean filters. The user's config is still read, since `safe.directory` is there.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "-C", repo, *_OPTIONS, *args],
            input=stdin,
            capture_output=True,
            env=inherited | _ENVIRONMENT,
        )
    except OSError as error:
        raise BadInput(f"{repo}: the git program cannot be run ({error.strerror})") from None
    if done.returncode:
        lines = done.stderr.decode(errors="backslashreplace").splitlines()
        said = " ".join(line.removeprefix("fatal: ") for line in lines if line[:5] != "hint:")
        reason = " ".join(said.split()) or f"git exited with {done.returncode}"
        raise BadInput(f"{repo}: {reason:.1000}")
    return done.stdout
