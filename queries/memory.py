"""Reading all of a large log in little memory, on a connection that is then thrown away."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import duckdb

from queries.catalog import BASE, VIEWS
from queries.definitions import in_file, needed_by

_T = TypeVar("_T")

# Below this much, nothing comes near the limit. An event counts for its record and its content.
LARGE_FROM_BYTES = 50 * 2**20
_RECORD_BYTES = 1_000
# Past the limit, DuckDB spills to its temporary folder. What cannot spill grows with the log.
LIMIT_BYTES = 384 * 2**20
_LIMIT_BYTES_PER_EVENT = 400
# Each thread holds blocks of its own for each join.
_THREADS_MAX = 2
# Each is worked out into a table, in this order, so none may read a variable. A table can spill
# whole, where one plan with all their joins needs room for them all at once.
_STEPS = (
    *("base.parents", "base.duplicates", "session_trees", "base.calls", "executions"),
    *(
        "base.mcp_reads",
        "base.classified",
        "base.call_settings",
        "sessions",
        "base.originals",
        "base.call_prompts",
    ),
)
# A call's rows in these come from its own events and from earlier steps. What their aggregates and
# joins hold cannot spill, so they are worked out for a share of the calls at a time.
_BY_CALL = ("base.calls", "executions")
EVENTS_PER_SHARE = 350_000
# Each share reads the whole mirror. Past so many, the limit grows with the log.
_SHARES_MAX = 3
_RAISED_BY = 1.25

_limits: WeakKeyDictionary[duckdb.DuckDBPyConnection, int] = WeakKeyDictionary()


def in_little_memory(
    db: duckdb.DuckDBPyConnection, sql: str, work: Callable[[], _T], room: float = 1
) -> _T:
    """`work` runs `sql`, and may be run again. `room` multiplies the limit."""
    size = "SELECT count(*), coalesce(sum(content_size), 0) FROM base.mirror"
    [(events, content_bytes)] = db.execute(size).fetchall()
    if events * _RECORD_BYTES + content_bytes < LARGE_FROM_BYTES:
        return work()
    limit_memory(db, room)
    known = [one for name in (*BASE, *VIEWS) for one in in_file(name)]
    reads = {name for one in needed_by(sql, known) for name in one.names}
    # A record that was tampered with can trip any view, and `work` says so in its own words.
    with suppress(duckdb.DataError, duckdb.InvalidInputException):
        keep_each(db, *(view for view in _STEPS if view in reads))
    return with_room(db, work)


def limit_memory(db: duckdb.DuckDBPyConnection, room: float = 1, more_bytes: int = 0) -> None:
    _limit(db, int(room * max(LIMIT_BYTES, _events(db) * _LIMIT_BYTES_PER_EVENT)) + more_bytes)
    db.execute(
        f"""SET threads = least(current_setting('threads'), {_THREADS_MAX});
        SET read_ahead_depth = 0; SET enable_external_file_cache = false"""
    )


def keep_each(db: duckdb.DuckDBPyConnection, *views: str) -> None:
    """As `keep`, within the limit."""
    shares = min(math.ceil(_events(db) / EVENTS_PER_SHARE), _SHARES_MAX)
    for view in views:
        with_room(db, partial(keep, db, view, shares if view in _BY_CALL else 1))


def _events(db: duckdb.DuckDBPyConnection) -> int:
    return len(db.sql("FROM base.mirror"))


def is_limited(db: duckdb.DuckDBPyConnection) -> bool:
    return db in _limits


def with_room(db: duckdb.DuckDBPyConnection, step: Callable[[], _T]) -> _T:
    """A step that does not fit our limit is done again with a little more, for that step alone."""
    if not is_limited(db):
        return step()
    usual, installed = _limits[db], os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    while True:
        try:
            done = step()
        except Exception as error:
            if not _is_out_of_memory(error) or _limits[db] >= installed:
                raise
        else:
            if _limits[db] != usual:
                # With nowhere to spill, what the step made has to stay in memory.
                with suppress(duckdb.OutOfMemoryException):
                    _limit(db, usual)
            return done
        _limit(db, int(_limits[db] * _RAISED_BY))


def _limit(db: duckdb.DuckDBPyConnection, size: int) -> None:
    db.execute(f"SET memory_limit = '{size}B'")
    _limits[db] = size


def keep(db: duckdb.DuckDBPyConnection, view: str, shares: int = 1) -> None:
    """From now on, the view reads a table of its rows."""
    table = f"base.kept_{view.removeprefix('base.')}"
    for share in range(shares):
        into = f"INSERT INTO {table}" if share else f"CREATE OR REPLACE TABLE {table} AS"
        with (
            _only_calls(db, f"hash(call_id) % {shares} = {share}") if shares > 1 else nullcontext()
        ):
            db.execute(f"{into} FROM {view}")
    db.execute(f"CREATE OR REPLACE VIEW {view} AS FROM {table}")


@contextmanager
def _only_calls(db: duckdb.DuckDBPyConnection, condition: str) -> Iterator[None]:
    """In the mirror itself, since DuckDB would filter a view's rows only once it had them all."""
    db.execute(
        f"""ALTER VIEW base.mirror RENAME TO whole_mirror;
        CREATE VIEW base.mirror AS FROM base.whole_mirror WHERE {condition}"""
    )
    try:
        yield
    finally:
        db.execute("DROP VIEW base.mirror; ALTER VIEW base.whole_mirror RENAME TO mirror")


def _is_out_of_memory(error: BaseException | None) -> bool:
    """Even once it has been put in our own words."""
    while error and not isinstance(error, duckdb.OutOfMemoryException):
        error = error.__context__
    return error is not None
