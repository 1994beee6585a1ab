"""One Parquet segment of the mirror: a pure function of a range of the log."""

import io
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

import orjson
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from ledger.log.application import Log
from ledger.log.mapper import require_known
from ledger.log.rows import Row, damaged
from ledger.util.json_write import dumped

ROW_GROUP_ROWS_MAX = 65_536
# DuckDB holds a row group's content whole, for each scan and thread.
ROW_GROUP_BYTES_MAX = 6 * 2**20
# Arrow refuses a JSON document of about a megabyte, and a record can have eight.
_LONG_BYTES = 2**19

_TEXT, _NUMBER, _TIME = pa.string(), pa.int64(), pa.timestamp("us", "UTC")
_ENVELOPE = {
    "seq": _NUMBER,
    "id": _TEXT,
    "type": _TEXT,
    "version": _NUMBER,
    "stream": _TEXT,
    "stream_version": _NUMBER,
    "occurred_at": _TIME,
    "recorded_at": _TIME,
    **dict.fromkeys(("actor", "actor_kind", "assurance", "os_user", "on_behalf_of"), _TEXT),
    **dict.fromkeys(("capture", "producer", "producer_version", "source_digest"), _TEXT),
    "source_line": _NUMBER,
    "via": _TEXT,
    **dict.fromkeys(("session_id", "trace_id", "span_id", "git_commit"), _TEXT),
    "git_dirty": pa.bool_(),
    "caused_by": pa.list_(_TEXT),
    "content_digest": _TEXT,
    "content_size": _NUMBER,
}
# Fields of `data` that most questions group or join by, which are too slow to find in JSON.
PROMOTED = dict.fromkeys(("call_id", "tool", "action", "rule", "outcome"), _TEXT)
_SCHEMA = pa.schema(_ENVELOPE | PROMOTED | {"data": pa.json_(), "content": pa.json_()})
_PARSE = pyarrow.json.ParseOptions(
    explicit_schema=pa.schema(_ENVELOPE | {"data": pa.struct(PROMOTED)}),
    unexpected_field_behavior="ignore",
)


def write_segment(
    log: Log, first: int, last: int, sink: IO[bytes], reached: Callable[[int], None]
) -> None:
    """The same events give the same bytes under one build of pyarrow; `verify` relies on it."""
    write_tables(tables(log, first, last), sink, reached)


def write_tables(
    parts: Iterable[pa.Table], sink: IO[bytes], reached: Callable[[int], None], codec: str = "zstd"
) -> None:
    statistics = ["seq", "type", "capture", "occurred_at", "recorded_at"]
    with pq.ParquetWriter(sink, _SCHEMA, compression=codec, write_statistics=statistics) as writer:
        group: list[pa.Table] = []
        for table in parts:
            group.append(table)
            reached(table["seq"][-1].as_py())
            if (
                sum(map(len, group)) >= ROW_GROUP_ROWS_MAX
                or sum(part.nbytes for part in group) >= ROW_GROUP_BYTES_MAX
            ):
                writer.write_table(pa.concat_tables(group))
                group.clear()
        if group:
            writer.write_table(pa.concat_tables(group))


def first_difference(log: Log, first: int, last: int, segment: IO[bytes]) -> int:
    """The first event that a wrong segment misstates; `first` if the fault is in no one row."""
    try:
        held = (
            row for batch in pq.ParquetFile(segment).iter_batches(1024) for row in batch.to_pylist()
        )
        for table in tables(log, first, last):
            for row in table.to_pylist():
                if next(held, None) != row:
                    return int(row["seq"])
    except (pa.ArrowException, OSError, ValueError, OverflowError):
        pass
    return first


def tables(log: Log, first: int, last: int) -> Iterator[pa.Table]:
    # Arrow parses without the GIL, so the next page is read meanwhile.
    parsing: deque[Future[pa.Table]] = deque()
    with ThreadPoolExecutor(1) as beside:
        for page in _pages(log, first, last):
            parsing.append(beside.submit(table_of, page))
            if len(parsing) > 1:
                yield parsing.popleft().result()
        yield from (table.result() for table in parsing)


def _pages(log: Log, first: int, last: int) -> Iterator[list[Row]]:
    expected = first
    for page in log.recorder.pages(first - 1, last):
        if page[-1].seq - expected + 1 != len(page):
            raise damaged(next(seq for seq, row in enumerate(page, expected) if row.seq != seq))
        yield page
        expected += len(page)
    if expected <= last:
        raise damaged(expected)


def table_of(page: list[Row]) -> pa.Table:
    table = _table(page) or _blame(page)
    # Nothing here uses `pyarrow.compute`, which takes longer to import than a segment to write.
    kinds = list(zip(table["type"].to_pylist(), table["version"].to_pylist(), strict=True))
    for name, version in dict.fromkeys(kinds):
        require_known(page[kinds.index((name, version))].seq, name, version or 1)
    return table


def _table(page: list[Row]) -> pa.Table | None:
    records = [row.record for row in page]
    try:
        parsed = _parsed(records) if max(map(len, records)) < _LONG_BYTES else _parsed_long(records)
        if parsed["seq"].to_pylist() != [row.seq for row in page]:
            return None
        # A quote inside a string is escaped, so this is found only as the record's last key.
        data = [record.partition(b',"data":')[2][:-1] for record in records]
        columns = [parsed[name] for name in _ENVELOPE]
        columns += parsed["data"].flatten()
        columns += [_json(data), _json([row.content for row in page])]
        return pa.table(columns, schema=_SCHEMA)
    except pa.ArrowInvalid:
        return None


def _parsed(records: list[bytes]) -> pa.Table:
    lines = b"\n".join(records)
    one_block = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    return pyarrow.json.read_json(io.BytesIO(lines), one_block, _PARSE)


def _parsed_long(records: list[bytes]) -> pa.Table:
    """Arrow is given only the short fields. Of those that can be long, one is a column."""
    try:
        wholes = list(map(orjson.loads, records))
        shortened = [
            {name: whole.get(name) for name in _ENVELOPE if name != "caused_by"}
            | {"data": {name: whole["data"].get(name) for name in PROMOTED}}
            for whole in wholes
        ]
        causes = pa.array([whole.get("caused_by") for whole in wholes], _ENVELOPE["caused_by"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise pa.ArrowInvalid(str(error)) from None
    parsed = _parsed(list(map(dumped, shortened)))
    return parsed.drop_columns("caused_by").append_column("caused_by", causes)


def _blame(page: list[Row]) -> pa.Table:
    raise damaged(next((row for row in page if _table([row]) is None), page[0]).seq)


def _json(texts: list[bytes] | list[bytes | None]) -> pa.Array:
    storage = pa.array(texts, pa.binary()).view(_TEXT)
    storage.validate(full=True)
    return pa.ExtensionArray.from_storage(pa.json_(), storage)
