"""The main views as Parquet, with a folder for each day."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from ledger.log.rows import Row
from ledger.util.files import sha256_of
from projections.derived import SECRETS
from queries.exports.data_set import Partition
from queries.masking import Masking
from queries.sql_files import literal, load

# The time that puts each row in its day.
TABLES = {
    **dict.fromkeys(("events", "tool_calls", "decisions", "executions"), "occurred_at"),
    "approvals": "coalesce(requested_at, decided_at)",
    **dict.fromkeys(("receipts", "refusals", "admissions"), "occurred_at"),
    "sessions": "started_at",
    "policies": "activated_at",
    "erasures": "requested_at",
    **dict.fromkeys(("call_activities", "exposed_secrets"), "occurred_at"),
}
FROM_CONTENT = ("call_activities", "exposed_secrets")
# Hive's word for NULL, which Spark, Arrow and DuckDB know.
UNKNOWN_DAY = "__HIVE_DEFAULT_PARTITION__"

_GROUP_BYTES = "32MB"


class Summary(NamedTuple):
    rows: int
    fingerprint: str


class Table:
    def __init__(self, db: DuckDBPyConnection, name: str, origin: str) -> None:
        self._db = db
        self._rows = f"SELECT *, {literal(origin)} AS ledger FROM {name}"
        self._day = f"coalesce(strftime({TABLES[name]}, '%Y-%m-%d'), '{UNKNOWN_DAY}')"

    def summaries(self, day_if_empty: str) -> dict[str, Summary]:
        """By day. An empty view gets one empty file, from which a reader learns its columns."""
        columns = self._db.execute(f"DESCRIBE {self._rows}").fetchall()
        # A sum, since the rows come in no fixed order.
        total = "sum((md5_number(to_json(one)) >> 32)::HUGEINT)"
        query = f"""SELECT {self._day}, count(*), md5(concat($1, {total}))
            FROM ({self._rows}) one GROUP BY 1"""
        found = self._db.execute(query, [repr(columns)]).fetchall()
        found = (
            found
            or self._db.execute("SELECT $1, 0, md5($2)", [day_if_empty, repr(columns)]).fetchall()
        )
        return {day: Summary(rows, fingerprint) for day, rows, fingerprint in sorted(found)}

    def write(self, days: Mapping[str, Summary], folder: Path) -> dict[str, Partition]:
        options = f"FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE_BYTES '{_GROUP_BYTES}'"
        scratch = folder.with_name(f"{folder.name}.new")
        if any(one.rows for one in days.values()):
            rows = f"""SELECT *, nullif({self._day}, '{UNKNOWN_DAY}') AS day FROM ({self._rows})
                WHERE {self._day} IN ({", ".join(map(literal, days))})"""
            self._db.execute(f"COPY ({rows}) TO $1 ({options}, PARTITION_BY day)", [str(scratch)])
        else:
            (empty := scratch / folder_of_day(min(days))).mkdir(parents=True)
            copy = f"COPY ({self._rows} LIMIT 0) TO $1 ({options})"
            self._db.execute(copy, [str(empty / "empty.parquet")])
        folder.mkdir(exist_ok=True)
        written = {
            day: _named((scratch / folder_of_day(day)).rename(folder / folder_of_day(day)), summary)
            for day, summary in days.items()
        }
        scratch.rmdir()
        return written


def folder_of_day(day: str) -> str:
    return f"day={day}"


def limit_content(db: DuckDBPyConnection, with_content: bool, mask_secrets: bool) -> int:
    """For every view. Returns how many different secrets are left in clear."""
    if not with_content:
        db.execute("INSERT INTO base.erased SELECT seq FROM events WHERE erased")
        db.execute("CREATE OR REPLACE MACRO base.withheld(e) AS e NOT IN (FROM base.erased)")
        _replace_content(db, "NULL::JSON")
        return 0
    if not mask_secrets:
        in_clear = "SELECT DISTINCT fingerprint FROM base.secrets WHERE in_clear"
        return len(db.execute(f"{in_clear} AND seq <= as_of_seq()").fetchall())
    holders = "SELECT seq, content FROM base.mirror SEMI JOIN base.secrets USING (seq)"
    masking = Masking()
    copies = {
        seq: masking.of(content.encode())
        for seq, content in db.execute(holders).fetchall()
        if content
    }
    rows = [Row(seq, "", "", "", 0, "", b"", b"", None, copy) for seq, copy in copies.items()]
    columns = {"seq": pa.array(copies, pa.int64()), "copy": pa.array(copies.values(), pa.string())}
    load(db, "base.masked_copies", pa.table(columns))
    copy = "(SELECT copy::JSON FROM base.masked_copies m WHERE m.seq = stored.seq)"
    _replace_content(db, f"coalesce({copy}, content)")
    # As they are in the copies, since a password's own fingerprint would confirm a guess.
    left = pa.Table.from_pylist(list(SECRETS.rows(rows)), SECRETS.schema)
    db.execute("DROP VIEW base.secrets")
    load(db, "base.secrets", left)
    return limit_content(db, with_content=True, mask_secrets=False)


def _replace_content(db: DuckDBPyConnection, expression: str) -> None:
    db.execute("ALTER VIEW base.mirror RENAME TO as_stored")
    replaced = f"SELECT * REPLACE ({expression} AS content) FROM base.as_stored stored"
    db.execute(f"CREATE VIEW base.mirror AS {replaced}")


def _named(folder: Path, summary: Summary) -> Partition:
    files = [
        path.rename(folder / f"{summary.fingerprint}-{number}.parquet")
        for number, path in enumerate(sorted(folder.iterdir()))
    ]
    return Partition(**summary._asdict(), files={path.name: sha256_of(path) for path in files})
