"""The folder of a data set: versions that never change, and a link to the current one.

A file's name follows from its rows, and versions share unchanged files as hard links. So a reader
that listed one version and opens another gets the same rows or an error, and never a mixture.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from secrets import token_hex
from typing import Annotated

from pydantic import BaseModel, StringConstraints, ValidationError

from ledger.errors import BadInput
from ledger.log.locks import FileLock
from ledger.util.atomic_write import refuse_overlap, replace_durably, sync, write_errors_named
from ledger.util.files import sha256_of
from queries.export_log import path_text

CURRENT, VERSIONS, MANIFEST, CHECKPOINT = "current", "versions", "manifest.json", "checkpoint"

_LOCK = ".ledger-tables"
_LOCK_WAIT_SECONDS = 5.0

_FileName = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]+-\d+\.parquet$")]


class Partition(BaseModel):
    rows: int
    fingerprint: str
    files: dict[_FileName, str]
    """The SHA-256 of each."""


class Manifest(BaseModel):
    folder: str
    """This version's, from the top of the data set."""
    ledger: str
    cutoff_seq: int
    root: str
    now: datetime
    with_content: bool
    mask_secrets: bool
    tables: dict[str, dict[str, Partition]] = {}
    """By name, and then by day."""


class DataSet:
    def __init__(self, top: Path) -> None:
        self.top = top
        self.is_new = not (top / CURRENT).is_symlink()
        self.current = Path(os.path.realpath(top / CURRENT))
        self.draft = top / f".draft-{token_hex(8)}"

    def manifest(self) -> Manifest | None:
        """None if there is none yet, or it is damaged."""
        with suppress(FileNotFoundError, ValidationError):
            return Manifest.model_validate_json((self.current / MANIFEST).read_bytes())
        return None

    def keep(self, folder: str, partition: Partition) -> bool:
        """Put the current files of a partition in the draft, if they are as they were written."""
        files = (self.current / folder).glob("*.parquet")
        held = {path.name: sha256_of(path) for path in files if path.is_file()}
        if not held or held != partition.files:
            return False
        (self.draft / folder).mkdir(parents=True)
        for name in held:
            (self.draft / folder / name).hardlink_to(self.current / folder / name)
        return True

    def finish(self, manifest: Manifest, checkpoint: str) -> str:
        """Returns the manifest's SHA-256."""
        (self.draft / CHECKPOINT).write_text(checkpoint, "utf-8")
        (self.draft / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", "utf-8")
        written = (one for one in self.draft.rglob("*") if one.is_dir() or one.stat().st_nlink == 1)
        sync([*written, self.draft])
        return sha256_of(self.draft / MANIFEST)

    def publish(self, folder: str, keep_previous: bool) -> None:
        (versions := self.top / VERSIONS).mkdir(exist_ok=True)
        replace_durably(self.draft, self.top / folder)
        self.draft.symlink_to(folder)
        replace_durably(self.draft, self.top / CURRENT)
        kept = {self.top / folder, self.current if keep_previous else None}
        for old in set(versions.iterdir()) - kept:
            # Gone at one stroke, since a reader would take a half-deleted version for a whole one.
            old.rename(self.top / f".draft-{old.name}")
        sync([versions])

    def sweep(self) -> None:
        for path in self.top.glob(".draft-*"):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


@contextmanager
def updating(out: str | os.PathLike[str], apart_from: Path) -> Iterator[DataSet]:
    """One writer at a time. What an earlier one left unfinished is removed."""
    top = Path(os.path.realpath(out))
    refuse_overlap(top, apart_from)
    if path_text(top) != str(top):
        raise BadInput(f"DuckDB cannot write to {path_text(top)}: its name is not UTF-8")
    with write_errors_named(out):
        if top.exists() and not (top.is_dir() and (_is_ours(top) or not any(top.iterdir()))):
            raise BadInput(f"{top} is there already, and is something else; name a new path")
        top.mkdir(exist_ok=True)
        with FileLock(top / _LOCK, _LOCK_WAIT_SECONDS):
            if (top / CURRENT).exists() and not (top / CURRENT).is_symlink():
                raise BadInput(f"{top} is a copy that has lost its links; name a new path")
            data_set = DataSet(top)
            data_set.sweep()
            try:
                data_set.draft.mkdir()
                yield data_set
            finally:
                data_set.sweep()


def new_folder(cutoff_seq: int) -> str:
    return f"{VERSIONS}/{cutoff_seq:012}-{token_hex(4)}"


def _is_ours(top: Path) -> bool:
    return (top / _LOCK).is_file()
