"""The derived tables, as a connection reads them."""

from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ledger.log.store import Store
from ledger.util.progress import Progress
from projections.derived import TABLES, Table
from projections.mirror import Mirror
from queries.lazy_tables import lazy_table

if TYPE_CHECKING:
    from queries.bundle.source import Bundle

# The views that read each derived table, themselves or through another.
_READERS = {
    "activities": "call_activities|call_influences|classified|flow_steps",
    "secrets": "secrets|exposed_secrets|flow_steps",
}
_stores: WeakKeyDictionary[duckdb.DuckDBPyConnection, tuple[Store, int]] = WeakKeyDictionary()


def declare_derived(db: duckdb.DuckDBPyConnection, source: "Store | Bundle", size: int) -> None:
    for table in TABLES:
        build = partial(read_derived, table, source, size)
        lazy_table(db, table.name, table.schema, build, _READERS[table.name])
    if isinstance(source, Store):
        _stores[db] = source, size


def store_of(db: duckdb.DuckDBPyConnection) -> tuple[Store, int] | None:
    """With the size of its log at the time of connecting. None for a bundle or a cursor."""
    return _stores.get(db)


def read_derived(table: Table, source: "Store | Bundle", size: int, progress: Progress) -> pa.Table:
    if not isinstance(source, Store):
        return source.derived(table, progress)
    return read_stored(table, source, size, progress)


def read_stored(
    table: Table, store: Store, size: int, progress: Progress, seqs: list[int] | None = None
) -> pa.Table:
    """All its rows, or those of `seqs`, which are in order."""
    parts = [table.schema.empty_table()]
    # From the log as it is now, and not from an open mirror, which may hold erased content.
    with store.open(read_only=True) as log:
        for file in Mirror(log, store.cache, table.form()).open(size, progress, holding=seqs):
            with file:
                part = pq.ParquetFile(file).read()
            if seqs is not None:
                import pyarrow.compute as pc

                part = part.filter(pc.is_in(part["seq"], pa.array(seqs, pa.int64())))
            parts.append(part)
    return pa.concat_tables(parts)
