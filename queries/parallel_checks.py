"""Many checks at once on a small log, where planning them costs more than running them.

It changes the connection for good, so it takes a `Snapshot` that is then thrown away. A large log
goes the plain way, one check at a time, which bounds the memory.
"""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from typing import Self

import duckdb

from ledger.errors import BadInput, naming
from ledger.util.progress import Progress, unwatched
from queries import check_runner, sql_files
from queries.check_runner import BUILT_IN, OF_THE_STORE, Check, CheckResult
from queries.connection import Snapshot
from queries.lazy_tables import preload
from queries.memory import in_little_memory, keep

# Several checks read each. They are worked out once, in this order, so none may read a variable.
SHARED_VIEWS = (
    *("base.mirror", "base.history", "base.parents", "base.duplicates", "session_trees"),
    *("executions", "base.expectations", "base.signs", "units", "statement_approvals"),
    *("base.mcp_reads", "base.classified"),
)
_THREADS_MAX = 4
# DuckDB takes the GIL between its steps, and by default would wait 5 ms for it each time.
_SWITCH_SECONDS = 0.0001


def run_checks(
    snapshot: Snapshot,
    checks: list[Check],
    variables: Mapping[str, str],
    progress: Progress = unwatched,
) -> list[CheckResult]:
    """As `check_runner.run_checks`. Call it in the main thread, where Ctrl-C works."""
    db = snapshot.db
    if snapshot.is_bundle or not check_runner.is_small(db):
        snapshot.define_all()
        preload(db, _sql_of(checks), progress)
        run = partial(check_runner.run_checks, db, checks, variables, progress)
        return sql_files.interruptibly(db, lambda: in_little_memory(db, _sql_of(checks), run))
    try:
        return _run_at_once(snapshot, checks, variables, progress)
    except (BadInput, duckdb.Error) as error:
        snapshot.define("base.verification")
        return check_runner.explained_by_damage(db, checks, variables, error)


def _run_at_once(
    snapshot: Snapshot, checks: list[Check], variables: Mapping[str, str], progress: Progress
) -> list[CheckResult]:
    db = snapshot.db
    db.execute("SET threads = 1")
    snapshot.define("exception_answers")
    running: dict[str, Future[CheckResult]] = {}
    with _switching_often(), _Workers(db, variables) as workers:
        # This thread does Python's part for each check while DuckDB runs those before.
        for one in _in_order_of_readiness(snapshot, checks):
            if one.name not in BUILT_IN:
                snapshot.define_all()
            snapshot.define(one.sql)
            preload(db, one.sql, progress)
            running[one.name] = workers.start(one, snapshot.names_behind(one.sql))
        results = []
        for done, one in enumerate(checks):
            progress("Checking", done, len(checks))
            results.append(running[one.name].result())
    return results


def _in_order_of_readiness(snapshot: Snapshot, checks: list[Check]) -> Iterator[Check]:
    """Those that are SQL alone, then those that need Python first, and then those of the store."""
    later = []
    for one in checks:
        if one.name not in BUILT_IN or snapshot.needs_python(one.sql):
            later.append(one)
        else:
            yield one
    yield from sorted(later, key=lambda one: one.name in OF_THE_STORE)


class _Workers:
    def __init__(self, db: duckdb.DuckDBPyConnection, variables: Mapping[str, str]) -> None:
        self._db, self._variables = db, variables
        self._answers = check_runner.answers_by_id(db)
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS_MAX))
        self._cursors: dict[Future[CheckResult], duckdb.DuckDBPyConnection] = {}
        self._kept: set[str] = set()
        self._locks = {view: threading.Lock() for view in SHARED_VIEWS}

    def start(self, one: Check, reads: set[str]) -> Future[CheckResult]:
        cursor = self._db.cursor()
        future = self._pool.submit(self._run, cursor, one, reads)
        self._cursors[future] = cursor
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        # Again and again, since an interrupt between two statements is lost.
        while busy := [future for future in self._cursors if not future.done()]:
            for future in busy:
                self._cursors[future].interrupt()
            wait(busy, timeout=0.05)
        for cursor in self._cursors.values():
            cursor.close()

    def _run(self, cursor: duckdb.DuckDBPyConnection, one: Check, reads: set[str]) -> CheckResult:
        with naming(one.name), sql_files.mistakes_named():
            for view in (view for view in SHARED_VIEWS if view in reads):
                with self._locks[view]:
                    if view not in self._kept:
                        keep(cursor, view)
                        self._kept.add(view)
            with sql_files.variables_set(cursor, self._variables):
                if one.name not in BUILT_IN:
                    return check_runner.run_one(cursor, one, self._variables, self._answers)
                # A relation would be bound once for its columns, and again to run.
                cursor.execute(f"CREATE TEMP TABLE checked AS {one.select}")
                return check_runner.of_table(cursor, "checked", one, self._variables, self._answers)


@contextmanager
def _switching_often() -> Iterator[None]:
    before = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


def _sql_of(checks: list[Check]) -> str:
    return "\n".join(one.sql for one in checks)
