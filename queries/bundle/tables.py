"""A query's rows as Parquet, which is exact, and as CSV, which is safe in a spreadsheet."""

import glob
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, takewhile
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from ledger.errors import naming
from ledger.util.escape import EXCEL_MARK
from queries.bundle.csv_lines import as_lines
from queries.sql_files import mistakes_named

EXCEL = "excel"

_GROUP_ROWS = 16_384
_BATCH_ROWS = 4096


class Tables:
    """Each CSV is made from its Parquet in a thread, while DuckDB goes on to the next query."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._thread, self._made = ThreadPoolExecutor(1), list[Future[None]]()
        self._is_wanted = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_wanted = False
        self._thread.shutdown(cancel_futures=True)

    def write(self, rows: DuckDBPyRelation, stem: Path, may_be_in_order: bool = False) -> int:
        """Returns how many rows there are."""
        path = f"{stem}.parquet"
        # A sort holds every row, or writes it to disk and reads it again.
        if not (may_be_in_order and _is_in_order(_write_parquet(rows, path))):
            _write_parquet(rows.order("seq" if "seq" in rows.columns else "ALL"), path)
        self._made.append(self._thread.submit(self._convert, stem))
        with pq.ParquetFile(path) as file:
            return int(file.metadata.num_rows)

    def write_csv(
        self, path: Path, columns: Sequence[str], batches: Iterable[pa.RecordBatch]
    ) -> None:
        # In a folder apart, since a program would take the mark for part of a column's name.
        copy = self._folder / EXCEL / path.relative_to(self._folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        heading = [pa.array([name]) for name in columns]
        with path.open("wb") as plain, copy.open("wb") as marked:
            marked.write(EXCEL_MARK.encode())
            for lines in map(as_lines, chain([heading], (batch.columns for batch in batches))):
                plain.write(lines)
                marked.write(lines)

    def wait(self) -> None:
        for one in self._made:
            one.result()

    def _convert(self, stem: Path) -> None:
        with (
            naming(stem.name),
            mistakes_named(),
            pq.ParquetFile(f"{stem}.parquet", pre_buffer=False) as file,
        ):
            batches = file.iter_batches(_BATCH_ROWS, use_threads=False)
            wanted = takewhile(lambda _: self._is_wanted, batches)
            self.write_csv(Path(f"{stem}.csv"), file.schema_arrow.names, wanted)


def _write_parquet(rows: DuckDBPyRelation, path: str) -> str:
    rows.write_parquet(path, compression="zstd", row_group_size=_GROUP_ROWS)
    return path


def _is_in_order(path: str) -> bool:
    with pq.ParquetFile(path) as file:
        seqs = file.read(["seq"])["seq"]
    return bool(seqs.equals(seqs.sort()))


def read_table(db: DuckDBPyConnection, stem: Path) -> DuckDBPyRelation:
    # DuckDB would take a `*` or `[` in a folder's name for a pattern, and `a=b` for a column.
    return db.read_parquet(glob.escape(f"{stem}.parquet"), hive_partitioning=False)
