"""A bundle that is being written, as what the views read.

Its segment and derived tables are made from the rows that it holds, and never taken from the
ledger's cache, which no proof covers. They are made before it has been verified, so that the work
can share two cores.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import duckdb
import orjson
import pyarrow as pa

from ledger.errors import BadInput, StoreUnavailable, VerificationFailed
from ledger.log.application import Log
from ledger.log.location import locate
from ledger.log.rows import record_fields
from ledger.log.store import Store
from ledger.util.process_pool import meanwhile
from ledger.util.progress import Progress
from projections import segments
from projections.derived import TABLES, Table
from queries import store_findings
from queries.bundle import verify
from queries.bundle.records import Held, write_records
from queries.bundle.source import Bundle

# For fewer events, starting a process takes longer than it saves.
SHARED_FROM_EVENTS = 15_000
_WORKERS_MAX = 3

_Findings = dict[str, list[dict[str, Any]]]
_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


class _Share(NamedTuple):
    location: Store | str
    held: Held
    checks_store: bool


class _Found(NamedTuple):
    derived: dict[str, pa.Table]
    of_store: _Findings


class Draft(Bundle):
    def __init__(
        self,
        folder: Path,
        segment: IO[bytes],
        found: Sequence[Callable[[], _Found]],
        of_store: _Findings,
        is_long: bool,
    ) -> None:
        super().__init__(folder)
        self._segment, self._found = segment, found
        self._of_store, self._is_long = of_store, is_long

    def wait(self) -> _Findings:
        """For the derived tables, and for what is found of the store, which it returns."""
        first, *_ = [result() for result in self._found]
        return self._of_store or first.of_store

    def segment(self, progress: Progress) -> IO[bytes]:
        return self._segment

    def derived(self, table: Table, progress: Progress) -> pa.Table:
        return pa.concat_tables(result().derived[table.name] for result in self._found)

    def erased(self) -> list[int]:
        return _verify(self.folder)

    @contextmanager
    def verified(self) -> Iterator[None]:
        """The block ends well only if the records, as written, are those that were signed."""
        with _beside(_verify, self.folder, self._is_long) as verified:
            yield
            verified()


@contextmanager
def drafted(
    store: Store, log: Log, folder: Path, held: Held, of_store: _Findings, progress: Progress
) -> Iterator[Draft]:
    """Write the records, and start on the derived tables, and on `of_store` if it is empty."""
    is_long, size = len(held) >= SHARED_FROM_EVENTS, held.cover.cutoff_seq
    location = store.address if is_long else store
    shares = held.shares(min(os.cpu_count() or 1, _WORKERS_MAX) if is_long else 1)
    jobs = (_Share(location, one, not (at or of_store)) for at, one in enumerate(shares))
    with ExitStack() as running, tempfile.TemporaryFile(dir=folder.parent) as file:
        found = [running.enter_context(_beside(_find, job, is_long)) for job in jobs]
        tables = map(segments.table_of, write_records(log, folder, held))
        # It is scanned hundreds of times, and then thrown away.
        segments.write_tables(tables, file, lambda at: progress("Copying records", at, size), "lz4")
        file.flush()
        try:
            yield Draft(folder, file, found, of_store, is_long)
        except (BadInput, StoreUnavailable, duckdb.Error):
            # Changed content can trip any query, and is then the fault to report.
            _verify(folder)
            raise


def _beside(
    work: Callable[[_Job], _Result], job: _Job, is_long: bool
) -> AbstractContextManager[Callable[[], _Result]]:
    return meanwhile(work, job) if is_long else nullcontext(cache(partial(work, job)))


def _find(share: _Share) -> _Found:
    store, held = locate(share.location), share.held
    of_store = (
        store_findings.findings_in(store, held.cover.cutoff_seq) if share.checks_store else {}
    )
    parts = {one.name: [one.schema.empty_table()] for one in TABLES}
    with store.open(read_only=True) as log:
        for page in held.pages(log):
            kinds = [record_fields(row.seq, row.record).get("type") for row in page]
            for one in TABLES:
                wanted = (kind in one.types for kind in kinds)
                if rows := list(compress(page, wanted)) if one.types else page:
                    parts[one.name].append(one.of([rows], lambda _: None))
    return _Found({name: pa.concat_tables(tables) for name, tables in parts.items()}, of_store)


def _verify(folder: Path) -> list[int]:
    """Returns the events whose content is erased."""
    try:
        walk = verify.Walk(folder)
        # The script does without it, and a record that it cannot read fails the export anyway.
        walk.parse = orjson.loads
        for _ in walk:
            pass
    except verify.Failed as failure:
        fault = f"the bundle would not verify ({failure}); run `ledger verify`"
        raise VerificationFailed(fault, failure.seq) from None
    return walk.erased.tolist()
