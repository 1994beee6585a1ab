"""The period's rows of each view, what their columns mean, and the SQL behind them."""

from functools import partial
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from ledger.util.progress import Progress
from queries.bundle.tables import Tables
from queries.catalog import describe
from queries.memory import with_room
from queries.sql_files import Variables, literal, script, variables_set

_OF_THE_PERIOD = {
    **dict.fromkeys(("events", "tool_calls", "decisions", "executions"), "occurred_at"),
    "approvals": "coalesce(requested_at, decided_at)",
    **dict.fromkeys(("receipts", "refusals", "admissions", "broker_requests"), "occurred_at"),
}
# Whole, since what began before the period can be in force during it.
_CONTROLS = (
    *("policies", "freezes", "capabilities", "statement_approvals", "revocations", "units"),
    *("holds", "erasures", "samples", "tokens", "anchors", "imports", "exception_answers"),
    "sign_ins",
    "producers",
)
_QUERIES = {
    **{name: f"FROM {name} WHERE in_period({at})" for name, at in _OF_THE_PERIOD.items()},
    **{name: f"FROM {name}" for name in _CONTROLS},
}
_SLICE_EVENTS = 200_000


class Population(NamedTuple):
    name: str
    rows: int
    of_the_period: bool
    meaning: str
    sql: str


def write_populations(
    db: DuckDBPyConnection, folder: Path, tables: Tables, period: Variables, progress: Progress
) -> list[Population]:
    (folder / "populations").mkdir()
    written, dictionary = [], []
    with variables_set(db, period):
        for done, (name, query) in enumerate(_QUERIES.items()):
            progress("Writing populations", done, len(_QUERIES))
            rows, view = db.sql(query), describe(name)
            gathered = _in_slices(db, query) if name == "tool_calls" else rows
            stem = folder / "populations" / name
            count = with_room(db, partial(tables.write, gathered, stem, name == "events"))
            db.execute("DROP TABLE IF EXISTS temp.sliced")
            sql = script(f"{query};", period)
            written.append(Population(name, count, name in _OF_THE_PERIOD, view.meaning, sql))
            dictionary += [
                (name, column, str(kind), view.columns[column], view.meaning)
                for column, kind in zip(rows.columns, rows.types, strict=True)
            ]
    columns = ("population", "column", "type", "meaning", "population_meaning")
    explained = pa.record_batch(list(zip(*dictionary, strict=True)), names=columns)
    tables.write_csv(folder / "dictionary.csv", columns, [explained])
    (folder / "views").mkdir()
    for view_file in files("queries").joinpath("views").iterdir():
        (folder / "views" / view_file.name).write_bytes(view_file.read_bytes())
    return written


def _in_slices(db: DuckDBPyConnection, query: str) -> DuckDBPyRelation:
    """The view gathers each call's text in memory, and DuckDB cannot move that to disk."""
    # By ranges of ids, since a filter on their hash would be applied only after the gathering.
    starts = f"""SELECT DISTINCT call_id FROM base.mirror WHERE call_id IS NOT NULL
        QUALIFY row_number() OVER (ORDER BY call_id) % {_SLICE_EVENTS} = 1 ORDER BY call_id"""
    bounds = [literal(one) for (one,) in with_room(db, lambda: db.execute(starts).fetchall())]
    db.execute(f"CREATE TEMP TABLE sliced AS {query} LIMIT 0")
    for start, end in zip_longest(bounds, bounds[1:]):
        within = f"call_id >= {start}" + (f" AND call_id < {end}" if end else "")
        with_room(db, partial(db.execute, f"INSERT INTO sliced {query} AND {within}"))
    return db.table("sliced")
