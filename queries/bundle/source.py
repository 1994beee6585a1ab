"""A bundle as what the views read. Nothing is written in it."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import ValidationError

from ledger.errors import BadInput, StoreUnavailable, VerificationFailed, naming
from ledger.log.recorder import PAGE_BYTES_MAX, PAGE_ROWS_MAX
from ledger.log.rows import Row, record_fields
from ledger.util.files import StrPath
from ledger.util.progress import Progress
from ledger.util.times import as_utc
from projections import segments
from projections.derived import Table
from queries import git, git_files
from queries.bundle import verify
from queries.bundle.metadata import COVER, Cover
from queries.bundle.verify_api import failures_raised

GIT = "git.json"
ATTACHED = "attached"
GIT_TABLES = {
    "git_commits": git.COMMITS,
    "git_files": git_files.FILES,
    "git_blobs": git_files.BLOBS,
    "agent_commits": git.AGENT_COMMITS,
}
_GIT_BYTES_MAX = 256 * 2**20


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._damaged = f"the bundle at {folder} does not hold: "
        with failures_raised(self._damaged):
            self._walk = verify.Walk(folder)
        try:
            self.cover = Cover.model_validate(self._walk.cover)
            _ = self.cover.variables
        except (BadInput, ValidationError):
            raise VerificationFailed(f"{self._damaged}{COVER} is malformed") from None

    def pages(self, after: int = 0, types: Collection[str] = ()) -> Iterator[list[Row]]:
        """Each record is held to the bundle's checkpoint by the time that the last has come.

        They can be read once.
        """
        with failures_raised(self._damaged):
            yield from _pages(
                (seq, record, content)
                for seq, record, content in self._walk
                if seq > after and (not types or record_fields(seq, record).get("type") in types)
            )

    def segment(self, progress: Progress) -> IO[bytes]:
        """From the records, since only they are proven: the populations are not."""

        def reached(seq: int) -> None:
            progress("Reading the bundle", seq, self.cover.cutoff_seq)

        file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
        try:
            segments.write_tables(map(segments.table_of, self.pages()), file, reached)
            file.flush()
        except BaseException as error:
            file.close()
            if isinstance(error, OSError):
                raise StoreUnavailable(f"cannot write a temporary file: {error}") from None
            raise
        return file

    def derived(self, table: Table, progress: Progress) -> pa.Table:
        pages, stage = Bundle(self.folder).pages(types=table.types), table.form().stage
        return table.of(pages, lambda seq: progress(stage, seq, self.cover.cutoff_seq))

    def cutoff(
        self, segment: IO[bytes], as_of: int | str | datetime | None
    ) -> tuple[int, datetime]:
        """The last seq in view, and the moment at which expiry is judged."""
        if as_of is None:
            return self.cover.cutoff_seq, self.cover.now
        held = pq.read_table(segment, columns=["seq", "recorded_at"])
        if isinstance(as_of, str) and as_of.strip().isdecimal():
            as_of = int(as_of[:40])
        if isinstance(as_of, int):
            is_seq = 0 < as_of <= self.cover.cutoff_seq
            for row in held.filter(pc.field("seq") == as_of).to_pylist() if is_seq else ():
                return as_of, as_utc(row["recorded_at"])
            raise BadInput(f"as of {as_of}: that event is not in the bundle")
        with naming("as of"):
            moment = as_utc(as_of)
        return pc.max(held.filter(pc.field("recorded_at") <= moment)["seq"]).as_py() or 0, moment

    def erased(self) -> list[int]:
        """Once the records have been read."""
        return self._walk.erased.tolist()

    def attachments(self, given: Mapping[str, StrPath]) -> dict[str, StrPath]:
        """The files that it was exported with. One that is given replaces its namesake."""
        folder, replaced = self.folder / ATTACHED, set(map(str.lower, given))
        own = sorted(folder.glob("[!.]*"))
        if any(folder.is_symlink() or path.is_symlink() or not path.is_file() for path in own):
            raise VerificationFailed(f"{self._damaged}{ATTACHED}/ holds what is no plain file")
        return {path.stem: path for path in own if path.stem.lower() not in replaced} | dict(given)

    def git(self) -> dict[str, pa.Table]:
        """What the exporter's repositories said of the commits and files that it cites."""
        try:
            # Earlier releases wrote none of these.
            found: dict[str, Any] = {"agent_commits": []}
            found |= orjson.loads(verify.read(self.folder / GIT, _GIT_BYTES_MAX))
            return {name: pa.Table.from_pylist(found[name], of) for name, of in GIT_TABLES.items()}
        except (verify.Failed, OSError, ValueError, LookupError, TypeError, AttributeError):
            raise VerificationFailed(f"{self._damaged}{GIT} is missing or malformed") from None


def _pages(records: Iterable[tuple[int, bytes, bytes | None]]) -> Iterator[list[Row]]:
    page, size = list[Row](), 0
    for seq, record, content in records:
        # A segment takes its other columns from the record.
        page.append(Row(seq, "", "", "", 0, "", record, b"", None, content))
        size += len(record) + len(content or b"")
        if len(page) == PAGE_ROWS_MAX or size > PAGE_BYTES_MAX:
            yield page
            page, size = [], 0
    if page:
        yield page
