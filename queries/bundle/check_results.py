"""Running the checks for a bundle. Their rows go to files, since any number can be exceptions."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection, DuckDBPyRelation

from ledger.errors import naming
from ledger.util.escape import as_json
from ledger.util.progress import Progress
from queries import sql_files
from queries.bundle.tables import Tables, read_table
from queries.check_runner import (
    ANSWERS,
    BUILT_IN,
    Check,
    Result,
    answers_by_id,
    answers_in_words,
    items_of,
    result_of,
)
from queries.item_ids import exception_id
from queries.memory import with_room
from queries.sql_files import Variables

_SHOWN_ROWS = 5
_NEEDS_SETUP = "-- Run setup.sql first, in the bundle's folder. README.txt has the command."
_COUNTS = """exception IS NOT NULL AS wrong,
    CASE WHEN exception IS NULL THEN untestable::VARCHAR END AS reason, count(*)"""


class Tally(NamedTuple):
    result: Result
    population: int
    exceptions: int
    untestable: int


@dataclass(frozen=True)
class Finding:
    check: Check
    in_bundle: Tally
    on_ledger: Tally
    """The same, unless content is withheld or a check of one's own reads outside the bundle."""
    untestable: dict[str, int]
    first_exceptions: list[dict[str, Any]]
    sql: str
    answered: list[dict[str, Any]]
    """Each exception that has answers: `exception_id`, `exception`, `seq` and `answers`."""

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.check.name,
            **self.in_bundle._asdict(),
            "untestable_by_reason": self.untestable,
            "answered": json.loads(as_json(self.answered)),
            "on_ledger": self.on_ledger._asdict(),
            "meaning": self.check.meaning,
            "sql": self.sql,
        }


def tallies(
    db: DuckDBPyConnection, checks: list[Check], variables: Variables, progress: Progress
) -> dict[str, Tally]:
    with sql_files.variables_set(db, variables):
        found = {}
        for one in _watched(checks, "Checking the ledger", progress):
            with naming(one.name), sql_files.mistakes_named():
                found[one.name] = with_room(db, partial(_tally, items_of(db, one), one))[0]
    return found


def write_findings(
    db: DuckDBPyConnection,
    folder: Path,
    tables: Tables,
    checks: list[Check],
    variables: Variables,
    on_ledger: Mapping[str, Tally],
    progress: Progress,
) -> list[Finding]:
    (folder / "checks").mkdir()
    findings = []
    with sql_files.variables_set(db, variables):
        answers = answers_by_id(db)
        for one in _watched(checks, "Checking the bundle", progress):
            stem, sql = folder / "checks" / one.name, one.script(variables)
            with naming(one.name), sql_files.mistakes_named():
                with_room(db, partial(tables.write, items_of(db, one), stem))
                items = read_table(db, stem)
                tally, untestable = _tally(items, one)
                first, answered = _exceptions(items, one, answers) if tally.exceptions else ([], [])
            # DuckDB's `sql` fails on a comment after the last semicolon.
            alone = sql if sql.endswith(";") else Check(one.name, one.select).script(variables)
            Path(f"{stem}.sql").write_text(f"{_NEEDS_SETUP}\n{alone}\n", "utf-8")
            findings.append(
                Finding(
                    one, tally, on_ledger.get(one.name, tally), untestable, first, sql, answered
                )
            )
    for one in (one for one in checks if one.name not in BUILT_IN):
        (folder / "own_checks").mkdir(exist_ok=True)
        (folder / "own_checks" / f"{one.name}.sql").write_text(one.sql, "utf-8")
    return findings


def _exceptions(
    items: DuckDBPyRelation, one: Check, answers: Mapping[str, list[dict[str, Any]]]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The first few, and all that have been answered."""
    name, wrong = exception_id(one.name, items.columns), items.filter("exception IS NOT NULL")
    first = [
        {
            "exception_id": row["id"],
            **row["item"],
            ANSWERS: answers_in_words(answers.get(row["id"], ())),
        }
        for row in sql_files.rows_of(
            wrong.limit(_SHOWN_ROWS).project(f"{name} AS id, struct_pack(*COLUMNS(*)) AS item")
        )
    ]
    if not answers:
        return first, []
    seq = "seq" if "seq" in items.columns else "NULL AS seq"
    known = wrong.filter(f"{name} IN (SELECT exception_id FROM exception_answers)")
    rows = sql_files.rows_of(
        known.project(f"{name} AS exception_id, exception, {seq}").order("ALL")
    )
    return first, [row | {"answers": answers[row["exception_id"]]} for row in rows]


def _tally(items: DuckDBPyRelation, one: Check) -> tuple[Tally, dict[str, int]]:
    counts = items.aggregate(f"{one.failing(items)} AS is_failing, {_COUNTS}", "ALL").fetchall()
    population = sum(count for *_, count in counts)
    exceptions = sum(count for _, wrong, _, count in counts if wrong)
    failing = sum(count for is_failing, *_, count in counts if is_failing)
    reasons = dict(sorted((reason, count) for *_, reason, count in counts if reason is not None))
    sums = (population, exceptions, sum(reasons.values()))
    return Tally(result_of(*sums, failing), *sums), reasons


def _watched(checks: list[Check], stage: str, progress: Progress) -> Iterator[Check]:
    for done, one in enumerate(checks):
        progress(stage, done, len(checks))
        yield one
