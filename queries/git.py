"""Git history as Arrow tables, read from the repositories when a query runs.

Commits are parsed from their raw objects. Those come framed by length and untouched by any
setting, so neither a message nor a config file can shape a row.
"""

import io
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from ledger.errors import BadInput
from ledger.util.files import StrPath, require_present
from ledger.util.git import run_git
from ledger.util.times import EPOCH

COMMITS = pa.schema(
    {
        "repo": pa.string(),
        "git_commit": pa.string(),
        "parents": pa.list_(pa.string()),
        "author": pa.string(),
        "author_email": pa.string(),
        "authored_at": pa.timestamp("us", "UTC"),
        "committer": pa.string(),
        "committed_at": pa.timestamp("us", "UTC"),
        "subject": pa.string(),
        "message": pa.string(),
    }
)
AGENT_COMMITS = pa.schema(
    dict.fromkeys(("git_commit", "authored_at"), pa.string())
    | dict.fromkeys(("agents", "session_ids"), pa.list_(pa.string()))
)
# What `queries.attribution` finds. It is slow to import, and needless with no repository.
SOURCES = pa.schema(
    {
        **dict.fromkeys(("git_commit", "call_id", "capture", "method"), pa.string()),
        **dict.fromkeys(("lines", "removed_lines"), pa.int64()),
        "files": pa.list_(
            pa.struct({"path": pa.string(), "written": pa.string(), "lines": pa.int64()})
        ),
    }
)
CHANGES = pa.schema(
    dict.fromkeys(("repo", "git_commit", "path", "change", "old_path"), pa.string())
)

_BATCH_COMMITS = 10_000
_NOT_HISTORY = ("stash", "notes/*", "replace/*", "ledger/*")
_REFS = (*(f"--exclude=refs/{name}" for name in _NOT_HISTORY), "--all")
_CHANGE_NAMES = {"A": "added", "M": "modified", "D": "deleted", "R": "renamed", "T": "type_changed"}
# As for git itself, only the lines straight after the tree name parents.
_PARENTS = re.compile(rb"tree \w+\n((?:parent \w+\n)*)")
_SECONDS = re.compile(rb" *(-?\d{1,12})(?!\d)")
_PARTIAL_CLONE = re.compile(rb"^(remote\..*\.promisor|extensions\.partialclone)$", re.MULTILINE)


def read_commits(repos: Iterable[StrPath]) -> pa.Table:
    """A row for each commit that a ref or a reflog reaches, under the first repository with it."""
    tables = [COMMITS.empty_table()]
    seen: set[str] = set()
    for repo in repos:
        new = [commit for commit in _history(repo) if commit not in seen]
        seen.update(new)
        for objects in _objects(repo, new):
            rows = [_commit_row(repo, commit, body) for commit, body in objects.items()]
            tables.append(pa.Table.from_pylist(rows, COMMITS))
    return pa.concat_tables(tables)


def read_changes(repos: Iterable[StrPath]) -> pa.Table:
    """A row for each file that a commit changed against its first parent. This diffs them all."""
    tables = [CHANGES.empty_table()]
    seen: set[str] = set()
    cut_off: dict[str, StrPath] = {}
    for repo in repos:
        history = _history(repo)
        present = set(history)
        for objects in _objects(repo, [commit for commit in history if commit not in seen]):
            pairs = []
            for commit, body in objects.items():
                base = _parents(body)[:1]
                if present.issuperset(base):
                    pairs.append(" ".join([commit, *base]))
                    seen.add(commit)
                else:
                    # Git would take a shallow clone's oldest commit to have added every file.
                    cut_off[commit] = repo
            tables.append(pa.Table.from_pylist(list(_change_rows(repo, pairs)), CHANGES))
    for repo in dict.fromkeys(repo for commit, repo in cut_off.items() if commit not in seen):
        warnings.warn(
            f"{repo}: a shallow clone, so what its oldest commits changed is unknown; "
            "`git fetch --unshallow` completes it",
            stacklevel=2,
        )
    return pa.concat_tables(tables)


def find_commit(repos: Iterable[StrPath], start: str) -> dict[str, Any] | None:
    """The row of the commit whose hash starts so, from the first repository that has just one."""
    for repo in repos:
        # By hash alone, since a branch may be named like one.
        names = run_git(repo, "rev-parse", f"--disambiguate={start}")
        kinds = run_git(repo, "cat-file", "--batch-check", stdin=names).decode().splitlines()
        if len(fitting := [line.split()[0] for line in kinds if " commit " in line]) == 1:
            return _commit_row(repo, *next(_objects(repo, fitting)).popitem())
    return None


def changes_of(repo: StrPath, commit: str, parents: list[str]) -> list[dict[str, Any]]:
    """Its rows of `read_changes`. It raises BadInput where a shallow clone lacks the parent."""
    return list(_change_rows(repo, [" ".join([commit, *parents[:1]])]))


def is_partial(repo: StrPath) -> bool:
    """Whether it is a partial clone, which may lack the content of its files."""
    return bool(_PARTIAL_CLONE.search(run_git(repo, "config", "--list", "--name-only")))


def _history(repo: StrPath) -> list[str]:
    require_present([repo])
    # `--reflog` would do this in one step, but cannot leave out the stash and the notes.
    former_tips = run_git(repo, "rev-list", "--walk-reflogs", *_REFS)
    return run_git(repo, "rev-list", *_REFS, "--stdin", stdin=former_tips).decode().split()


def _objects(repo: StrPath, commits: list[str]) -> Iterator[dict[str, bytes]]:
    for start in range(0, len(commits), _BATCH_COMMITS):
        batch = commits[start : start + _BATCH_COMMITS]
        output = io.BytesIO(run_git(repo, "cat-file", "--batch", "--buffer", stdin=_lines(batch)))
        objects = {}
        for commit in batch:
            size = output.readline().split()[-1]
            if not size.isdigit():
                raise BadInput(f"{repo}: commit {commit} went missing while it was being read")
            objects[commit] = output.read(int(size) + 1)[:-1]
        yield objects


def _commit_row(repo: StrPath, commit: str, body: bytes) -> dict[str, Any]:
    head, _, raw_message = body.partition(b"\n\n")
    headers = dict(line.partition(b" ")[::2] for line in head.split(b"\n"))
    encoding = headers.get(b"encoding")
    author, author_email, authored_at = _signature(headers.get(b"author", b""))
    committer, _, committed_at = _signature(headers.get(b"committer", b""))
    message = _text(raw_message, encoding).rstrip("\n")
    first_paragraph = re.split(r"\n[ \t\r]*\n", message.lstrip(), maxsplit=1)[0]
    return {
        "repo": _text(os.fsencode(repo)),
        "git_commit": commit,
        "parents": _parents(body),
        "author": _text(author, encoding),
        "author_email": _text(author_email, encoding),
        "authored_at": authored_at,
        "committer": _text(committer, encoding),
        "committed_at": committed_at,
        "subject": " ".join(line.rstrip() for line in first_paragraph.split("\n")),
        "message": message,
    }


def _parents(body: bytes) -> list[str]:
    lines = _PARENTS.match(body)
    return lines[1].decode().lower().split()[1::2] if lines else []


def _signature(line: bytes) -> tuple[bytes, bytes, datetime | None]:
    """The parts of `name <email> seconds zone`. A time outside the years 1 to 9999 is unknown."""
    name, _, rest = line.partition(b"<")
    moment = None
    if seconds := _SECONDS.match(rest.rpartition(b">")[2]):
        with suppress(OverflowError):
            moment = EPOCH + timedelta(seconds=int(seconds[1]))
    return name.strip(), rest.partition(b">")[0], moment


def _change_rows(repo: StrPath, pairs: list[str]) -> Iterator[dict[str, Any]]:
    # Finding a file that was renamed and also edited takes blobs, which a partial clone lacks.
    partial = is_partial(repo)
    output = run_git(
        repo,
        *("diff-tree", "--stdin", "-r", "-z", "--root", "--raw", "--ignore-submodules=none"),
        *("--find-renames=100%" if partial else "--find-renames=50%", "-l1000"),
        # The whole tree, even if `repo` is a subfolder.
        *("--", ":(top)"),
        stdin=_lines(pairs),
    )
    name = _text(os.fsencode(repo))
    commit = None
    # Paths are taken by position, so one that looks like a hash or a status stays a path.
    fields = map(_text, output.split(b"\0")[:-1])
    for field in fields:
        if not field.startswith(":"):
            commit = field
            continue
        status = field.split()[-1][0]
        old_path = next(fields) if status == "R" else None
        yield {
            "repo": name,
            "git_commit": commit,
            "path": next(fields),
            "change": _CHANGE_NAMES.get(status, "unknown"),
            "old_path": old_path,
        }


def _lines(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _text(raw: bytes, encoding: bytes | None = None) -> str:
    """Bytes in the encoding that their commit declares, else UTF-8 with the rest as `\\xNN`."""
    if encoding:
        with suppress(LookupError, ValueError):
            raw = raw.decode(encoding.decode()).encode()
    return raw.decode(errors="backslashreplace")
