"""Control tests. Each is one `.sql` file that gives its population, a row for each item."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import duckdb

from ledger.errors import BadInput, naming
from ledger.util.files import StrPath, read_text
from ledger.util.progress import Progress, unwatched
from queries import sql_files
from queries.catalog import heading
from queries.connection import Paths, listed
from queries.item_ids import exception_id
from queries.memory import is_limited, with_room
from queries.sql_files import Moment

CHECK_BYTES_MAX = 2**20
# Not plain `answers`, which a check of one's own may have as a column.
ANSWERS = "exception_answers"
BUILT_IN = (
    *("execution_without_authority", "approved_equals_executed", "approval_overuse"),
    *("use_after_revocation", "revocation_confirmed", "separation_of_duties"),
    *("drift_without_reapproval", "policy_provenance", "outcome_accounted"),
    *("authority_escalation", "freeze_violation", "queue_liveness"),
    *("log_rewritten", "commit_coverage", "source_reconciliation"),
    *("approver_entitled", "shown_equals_approved", "override_reviewed"),
    *("retention_and_hold", "erasure_complete", "chain_integrity", "replay_equivalence"),
    *("capture_continuity", "gate_bypassed", "enforcement_off"),
    *("toxic_flow", "denial_workaround", "rubber_stamp"),
    *("steered_by_outside_text", "secret_exposed", "credential_read", "destructive_action"),
    *("safeguard_skipped", "data_sent_out"),
)
# They read the whole store again, and say nothing of what agents did.
OF_THE_STORE = ("chain_integrity", "replay_equivalence")
_CHAIN = "chain_integrity"

Result = Literal["pass", "fail", "inconclusive", "no_population", "review"]

_IS_SMALL_AND_UNTUNED = """SELECT count(*) <= 50_000 AND coalesce(sum(content_size), 0) <= 50e6
        AND current_setting('disabled_optimizers') = ''
        AND NOT current_setting('lock_configuration')
    FROM base.mirror"""

_TALLY = """count(*) AS population,
    count(*) FILTER (is_failing) AS failing,
    list({'id': id, 'item': item}) FILTER (exception IS NOT NULL) AS exceptions,
    histogram(untestable::VARCHAR) FILTER (exception IS NULL) AS untestable"""

_ANSWERS = """SELECT exception_id, list(
        struct_pack(seq, answered_by, answered_at, reason) ORDER BY seq
    ) AS answers
    FROM exception_answers GROUP BY exception_id"""

Row = dict[str, Any]


@dataclass(frozen=True)
class Check:
    name: str
    sql: str

    @property
    def meaning(self) -> str:
        return heading(self.sql)

    @property
    def is_lead(self) -> bool:
        """A lead shows a pattern and not a fault, so it asks for review and never fails."""
        return self.meaning.lower().startswith("lead:")

    def failing(self, items: duckdb.DuckDBPyRelation) -> str:
        """The condition, in SQL, on which an item makes the check fail.

        A built-in check marks with `review` the exceptions to a control that nobody set up.
        In a check of one's own, a column of that name is only data.
        """
        if self.is_lead:
            return "false"
        if self.name in BUILT_IN and "review" in items.columns:
            return "exception IS NOT NULL AND review IS NOT TRUE"
        return "exception IS NOT NULL"

    @property
    def select(self) -> str:
        """To nest in a query, which would trip on a semicolon, or on a comment at the end."""
        body = self.sql.encode()
        ends = (at for at, _ in duckdb.tokenize(self.sql) if body[at : at + 1] == b";")
        return body[: next(ends, None)].decode() + "\n"

    def script(self, variables: Mapping[str, str]) -> str:
        read = sql_files.variables_in(self.sql) | {"period_from", "period_to"}
        return sql_files.script(self.sql, {k: v for k, v in variables.items() if k in read})


@dataclass(frozen=True)
class CheckResult:
    name: str
    result: Result
    population: int
    exceptions: list[dict[str, Any]]
    """One that has been answered also has `exception_answers`, oldest first."""
    untestable: dict[str, int]
    """How many items could not be tested, by reason."""
    meaning: str
    sql: str
    """Exactly what ran, with its period and parameters."""
    exception_ids: list[str] = field(default_factory=list)
    """The name of each exception, in the same order. An answer cites it."""


def check(
    db: duckdb.DuckDBPyConnection,
    *names: str,
    folders: Paths = (),
    start: Moment = None,
    end: Moment = None,
    parameters: Mapping[str, str] = {},
    progress: Progress = unwatched,
) -> list[CheckResult]:
    """Run the checks named, or all, on what happened in [start, end). `folders` adds your own."""
    checks = find_checks(names, folders)
    return run_checks(db, checks, inputs(checks, start, end, parameters, names), progress)


def find_checks(names: Iterable[str], folders: Paths = ()) -> list[Check]:
    known = {
        name: files("queries").joinpath(f"checks/{name}.sql").read_text("utf-8")
        for name in BUILT_IN
    }
    for path in (path for folder in listed(folders) for path in _sql_files(folder)):
        if path.stem in known:
            raise BadInput(f"{path}: there is already a check named {path.stem}; rename the file")
        known[path.stem] = read_text(path, CHECK_BYTES_MAX)
    wanted = list(dict.fromkeys(names)) or list(known)
    for name in (name for name in wanted if name not in known):
        near = get_close_matches(name, known, n=1)
        hint = f"did you mean {near[0]}?" if near else f"there are {', '.join(known)}"
        raise BadInput(f"no check is named {name!r:.60}; {hint}")
    return [Check(name, known[name]) for name in wanted]


def inputs(
    checks: list[Check],
    start: Moment,
    end: Moment,
    parameters: Mapping[str, str],
    asked_for: Iterable[str] = (),
) -> dict[str, str]:
    """A misspelt parameter, or a period that a check ignores, would change its answer unseen."""
    known = sorted({name for one in checks for name in sql_files.variables_in(one.sql)})
    for name in (name for name in parameters if name not in known):
        others = f"they take {', '.join(known)}" if known else "they take none"
        raise BadInput(f"these checks have no parameter {name!r:.60}; {others}")
    period = sql_files.period(start, end)
    for one in checks if period else ():
        if "in_period" not in one.sql.lower() and "period_from" not in one.sql:
            raise BadInput(f"{one.name} takes no period; add `WHERE in_period(occurred_at)` to it")
    # Among all the checks, a file may have been attached for another.
    implied = {"must_reconcile": "true"} if "source_reconciliation" in asked_for else {}
    return period | implied | {name: str(value) for name, value in parameters.items()}


def run_checks(
    db: duckdb.DuckDBPyConnection,
    checks: list[Check],
    variables: Mapping[str, str],
    progress: Progress = unwatched,
) -> list[CheckResult]:
    # Only here, since it imports pydantic.
    from queries.bundle.metadata import with_defaults

    variables = with_defaults(db, variables)
    try:
        return _run_all(db, checks, variables, progress)
    except (BadInput, duckdb.Error) as error:
        return explained_by_damage(db, checks, variables, error)


def explained_by_damage(
    db: duckdb.DuckDBPyConnection,
    checks: list[Check],
    variables: Mapping[str, str],
    error: Exception,
) -> list[CheckResult]:
    """A record that was tampered with can trip any query. If none was, it raises the error."""
    if not isinstance(error, duckdb.InterruptException) and tests_chain(checks):
        for damage in sql_files.rows_of(db.sql("FROM base.verification WHERE fault IS NOT NULL")):
            return of_unreadable_log(checks, variables, damage["first_bad_seq"], damage["fault"])
    raise error


def tests_chain(checks: list[Check]) -> bool:
    return any(one.name == _CHAIN for one in checks)


def of_unreadable_log(
    checks: list[Check], variables: Mapping[str, str], seq: int | None, fault: str
) -> list[CheckResult]:
    """The results on a log that is too damaged to query. Only `chain_integrity` has an answer."""
    failed = f"""SELECT {seq or "NULL"}::BIGINT AS seq, NULL AS last_seq, NULL AS anchored_by,
        {sql_files.literal(fault)} AS exception"""
    unknown = f"SELECT NULL AS exception, 'the log is damaged; see {_CHAIN}' AS untestable"
    with duckdb.connect() as db:
        return [
            replace(
                run_one(db, Check(one.name, failed if one.name == _CHAIN else unknown), {}, {}),
                meaning=one.meaning,
                sql=one.script(variables),
            )
            for one in checks
        ]


def _run_all(
    db: duckdb.DuckDBPyConnection,
    checks: list[Check],
    variables: Mapping[str, str],
    progress: Progress,
) -> list[CheckResult]:
    results = []
    with planned_quickly(db), sql_files.variables_set(db, variables), executions_kept(db, checks):
        answers = answers_by_id(db)
        for done, one in enumerate(checks):
            progress("Checking", done, len(checks))
            with naming(one.name), sql_files.mistakes_named():
                results.append(with_room(db, partial(run_one, db, one, variables, answers)))
    return results


def answers_by_id(db: duckdb.DuckDBPyConnection) -> dict[str, list[Row]]:
    return {row["exception_id"]: row["answers"] for row in sql_files.rows_of(db.sql(_ANSWERS))}


def answers_in_words(answers: Iterable[Row]) -> str | None:
    said = (f"{one['answered_by']}: {one['reason'] or '(erased or withheld)'}" for one in answers)
    return "; ".join(said) or None


def result_of(population: int, exceptions: int, untestable: int, failing: int) -> Result:
    if exceptions:
        return "fail" if failing else "review"
    if untestable:
        return "inconclusive"
    return "pass" if population else "no_population"


def items_of(db: duckdb.DuckDBPyConnection, one: Check) -> duckdb.DuckDBPyRelation:
    """The check's population, with the columns `exception` and `untestable`."""
    if not sql_files.is_one_select(one.sql, db):
        raise BadInput("a check is one SELECT")
    items = db.sql(one.select)
    columns = dict(zip(map(str.lower, items.columns), map(str, items.types), strict=True))
    if "exception" not in columns or "BOOLEAN" in (columns["exception"], columns.get("untestable")):
        raise BadInput(
            "a check gives a row for each item that it tests, with a column `exception` that says "
            "in words what is wrong and is NULL otherwise"
        )
    return _with_untestable(items)


def run_one(
    db: duckdb.DuckDBPyConnection,
    one: Check,
    variables: Mapping[str, str],
    answers: Mapping[str, list[Row]],
) -> CheckResult:
    return _tallied(items_of(db, one), one, variables, answers)


def of_table(
    db: duckdb.DuckDBPyConnection,
    table: str,
    one: Check,
    variables: Mapping[str, str],
    answers: Mapping[str, list[Row]],
) -> CheckResult:
    """The result of a check whose population is in a table. Most need only be counted."""
    counts = f"SELECT count(*), count(COLUMNS('^(exception|untestable)$')) FROM {table}"
    [counted] = db.execute(counts).fetchall()
    count = dict(zip((name for name, *_ in db.description), counted, strict=True))
    if count["exception"]:
        return _tallied(_with_untestable(db.table(table)), one, variables, answers)
    reasons = f"SELECT histogram(untestable::VARCHAR) FROM {table}"
    untestable = db.execute(reasons).fetchall()[0][0] if count.get("untestable") else {}
    result = result_of(counted[0], 0, sum(untestable.values()), 0)
    about = (one.meaning, one.script(variables))
    return CheckResult(one.name, result, counted[0], [], untestable, *about)


def _with_untestable(items: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    has_it = "untestable" in map(str.lower, items.columns)
    return items if has_it else items.project("*, NULL AS untestable")


def _tallied(
    items: duckdb.DuckDBPyRelation,
    one: Check,
    variables: Mapping[str, str],
    answers: Mapping[str, list[Row]],
) -> CheckResult:
    # Not under the relation's own name, which a column could share.
    whole = items.project(
        f"exception, untestable, {one.failing(items)} AS is_failing, "
        f"CASE WHEN exception IS NOT NULL THEN {exception_id(one.name, items.columns)} END AS id, "
        "struct_pack(*COLUMNS(* EXCLUDE untestable)) AS item"
    )
    [tally] = sql_files.rows_of(whole.aggregate(_TALLY))
    found = sorted(tally["exceptions"] or (), key=lambda row: _in_order(row["item"]))
    ids = [row["id"] for row in found]
    exceptions = [
        row["item"] | {ANSWERS: answers[row["id"]]} if row["id"] in answers else row["item"]
        for row in found
    ]
    population, untestable = tally["population"], tally["untestable"] or {}
    result = result_of(population, len(found), sum(untestable.values()), tally["failing"])
    about = (one.meaning, one.script(variables), ids)
    return CheckResult(one.name, result, population, exceptions, untestable, *about)


def _in_order(item: dict[str, Any]) -> tuple[int, str]:
    seq = item.get("seq")
    return (seq, "") if isinstance(seq, int) else (0, str(item))


def is_small(db: duckdb.DuckDBPyConnection) -> bool:
    """And whether DuckDB's settings are ours to change."""
    return db.execute(_IS_SMALL_AND_UNTUNED).fetchall() == [(True,)]


@contextmanager
def planned_quickly(db: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """On a small log, inlining CTEs takes DuckDB longer than it saves. A large one needs it."""
    if not is_small(db):
        yield
        return
    db.execute("SET disabled_optimizers = 'cte_inlining'")
    try:
        yield
    finally:
        db.execute("RESET disabled_optimizers")


@contextmanager
def executions_kept(db: duckdb.DuckDBPyConnection, checks: list[Check]) -> Iterator[None]:
    """Most checks read this view. A temporary table of the same name stands in front of it."""
    # Under a limit, it is a table already.
    if is_limited(db) or not any("executions" in one.sql for one in checks):
        yield
        return
    db.execute("CREATE OR REPLACE TEMP TABLE executions AS FROM memory.main.executions")
    try:
        yield
    finally:
        db.execute("DROP TABLE temp.executions")


def _sql_files(folder: StrPath) -> list[Path]:
    try:
        found = sorted(Path(folder).iterdir())
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}") from None
    # Editors and macOS leave hidden copies beside a file.
    paths = [path for path in found if path.suffix.lower() == ".sql" and path.name[0] != "."]
    if not paths:
        raise BadInput(f"{folder}: it holds no .sql file")
    return paths
