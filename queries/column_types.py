"""The type of each view's columns, which only DuckDB can work out."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ledger import Ledger
from queries.connection import connect

_COLUMNS = """SELECT table_name, column_name,
        replace(data_type, 'TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ')
    FROM duckdb_columns() WHERE schema_name = 'main' AND NOT internal"""


def column_types() -> dict[str, dict[str, str]]:
    """By view and then by column. Every ledger has the same, so a passing empty one is asked."""
    types: dict[str, dict[str, str]] = {}
    with (
        TemporaryDirectory() as folder,
        Ledger.init(Path(folder, "ledger")) as empty,
        connect(empty) as db,
    ):
        for view, column, kind in db.execute(_COLUMNS).fetchall():
            types.setdefault(view, {})[column] = kind
    return types
