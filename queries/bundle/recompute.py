"""The SQL with which stock DuckDB works out a bundle's results again.

It is made from what the export's own connection holds, so a new view, check or derived table
travels with no change here. What SQL cannot make from the records goes in `inputs/`.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from duckdb import DuckDBPyConnection

from projections.segments import PROMOTED
from queries.bundle.metadata import Cover
from queries.bundle.tables import read_table
from queries.catalog import BASE, VIEWS, definition
from queries.check_runner import Check
from queries.sql_files import literal, quoted, script

SETUP, RECOMPUTE, INPUTS = "setup.sql", "recompute.sql", "inputs"

_CREATED = re.compile(r"^CREATE (?:VIEW|MACRO|TABLE) ([\w.]+)", re.MULTILINE)
_NO_NAMES = re.compile(r"'[^']*'|--.*|\bAS \w+")
_LOCAL = re.compile(r"(\w+) AS (?:NOT )?(?:MATERIALIZED )?\(")
_NAME = re.compile(r"\bbase\.\w+|\w+")
_PLAIN = re.compile(r"[a-z0-9_.]{1,100}")
_RELATIONS = """SELECT schema_name, table_name FROM duckdb_tables() WHERE NOT temporary
    UNION SELECT schema_name, view_name FROM duckdb_views() WHERE NOT temporary AND NOT internal
    ORDER BY ALL"""
_MACROS = """SELECT schema_name, function_name, parameters, macro_definition FROM duckdb_functions()
    WHERE function_type = 'macro' AND NOT internal ORDER BY ALL"""
# DuckDB sets aside room for the longest line that it is to accept. A record has at most 9 MiB.
_LONGEST = "SELECT greatest(max(strlen(content)) + 100, 16 * 2 ** 20)::BIGINT FROM base.mirror"

_TALLY = """INSERT INTO base.recomputed
SELECT {name}, count(*), count(exception), count(untestable) FILTER (exception IS NULL),
    count(*) FILTER ({failing})
FROM (FROM (
{select}) UNION ALL BY NAME SELECT NULL AS untestable WHERE false);"""
_OPENING = f"""\
-- Runs every check, and compares what it finds with checks/results.json. Run {SETUP} first.
CREATE OR REPLACE TABLE base.recomputed (
    name VARCHAR, population BIGINT, exceptions BIGINT, untestable BIGINT, failing BIGINT
);"""
_COMPARISON = """WITH found AS (
    SELECT name,
        CASE WHEN failing > 0 THEN 'fail' WHEN exceptions > 0 THEN 'review'
            WHEN untestable > 0 THEN 'inconclusive' WHEN population > 0 THEN 'pass'
            ELSE 'no_population' END AS result,
        population, exceptions, untestable
    FROM base.recomputed
),
stated AS (
    FROM read_json('checks/results.json', format = 'array', columns = {name: 'VARCHAR',
        result: 'VARCHAR', population: 'BIGINT', exceptions: 'BIGINT', untestable: 'BIGINT'})
)
SELECT name, found.* EXCLUDE name, found IS NOT DISTINCT FROM stated AS agrees
FROM found FULL JOIN stated USING (name)
ORDER BY agrees, name;"""


class Input(NamedTuple):
    """A table that the checks read, and that an auditor with only DuckDB takes on trust."""

    table: str
    path: str
    rows: int
    checks: list[str]
    """Those that name it, themselves or through a view."""

    @property
    def is_attached(self) -> bool:
        return not self.table.startswith("base.")


def write_scripts(
    db: DuckDBPyConnection, folder: Path, cover: Cover, checks: Sequence[Check]
) -> list[Input]:
    relations = db.execute(_RELATIONS).fetchall()
    [(has_git,)] = db.execute("SELECT count(*) > 0 FROM base.git_commits").fetchall()
    views = [name for name in VIEWS if ("main", name) in relations]
    sources = ("base_with_repos" if has_git else "base_without_repos", *BASE, *views)
    records = _records_sql(db)
    definitions = "\n".join(f"-- views/{name}.sql\n{definition(name)}" for name in sources)
    uses = _uses(records + definitions)
    read_by = {one.name: _reached(one.sql, uses) for one in checks}
    named = set[str]().union(*uses.values(), *read_by.values())

    inputs, loading = list[Input](), []
    (folder / INPUTS).mkdir(exist_ok=True)
    for schema, table in relations:
        name = _full_name(schema, table)
        # Every attached table, and of our own those that some SQL reads and none makes.
        if name in uses or (schema == "base" and name not in named):
            continue
        stem = name if _PLAIN.fullmatch(name) else len(inputs)
        path, target = f"{INPUTS}/{stem}.parquet", f"{quoted(schema)}.{quoted(table)}"
        rows = db.sql(f"FROM {target}")
        rows.write_parquet(str(folder / path), compression="zstd")
        word = name if schema == "base" else table.lower()
        readers = [check for check, reached in read_by.items() if word in reached]
        inputs.append(Input(name, path, len(rows), readers))
        if schema not in ("base", "main"):
            loading.append(f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)};")
        loading.append(f"CREATE TABLE {target} AS FROM read_parquet('{path}');")

    parts = {
        "1. The records, which the checkpoint proves.": records,
        "2. What is taken on trust. README.txt says what each table is.": "\n".join(loading),
        "3. The terms in bundle.json.": script("\n".join(_terms(db, uses, named)), cover.variables),
        "4. The views.": definitions,
    }
    opening = "-- Loads this bundle into an empty DuckDB. Run it from the bundle's folder.\n"
    setup = "".join(f"\n-- {title}\n{sql.strip()}\n" for title, sql in parts.items())
    (folder / SETUP).write_text(opening + setup, "utf-8")
    tallies = "\n\n".join([_OPENING, *(_tally(db, folder, one) for one in checks), _COMPARISON])
    (folder / RECOMPUTE).write_text(f"{tallies}\n", "utf-8")
    return inputs


def _records_sql(db: DuckDBPyConnection) -> str:
    mirror = db.sql("SELECT * EXCLUDE (data, content) FROM base.mirror")
    kinds = dict(zip(mirror.columns, map(str, mirror.types), strict=True))
    data = {name: kinds.pop(name) for name in PROMOTED}
    [(longest,)] = db.execute(_LONGEST).fetchall()
    template = files("queries.bundle").joinpath("load_records.sql").read_text("utf-8")
    return template.format(fields=json.dumps(kinds | {"data": data}), longest=longest)


def _terms(db: DuckDBPyConnection, defined: Mapping[str, object], named: set[str]) -> Iterator[str]:
    """The macros that a connection makes for itself, such as `as_of_time`."""
    for schema, macro, parameters, body in db.execute(_MACROS).fetchall():
        if (name := _full_name(schema, macro)) in named and name not in defined:
            yield f"CREATE MACRO {name}({', '.join(parameters)}) AS {body};"


def _tally(db: DuckDBPyConnection, folder: Path, one: Check) -> str:
    failing = one.failing(read_table(db, folder / "checks" / one.name))
    return _TALLY.format(name=literal(one.name), failing=failing, select=one.select)


def _uses(definitions: str) -> dict[str, set[str]]:
    """The names in each view, macro and table that is defined."""
    _, *parts = _CREATED.split(definitions)
    return {name: _names(body) for name, body in zip(parts[::2], parts[1::2], strict=True)}


def _reached(sql: str, uses: Mapping[str, set[str]]) -> set[str]:
    reached, waiting = set[str](), _names(sql)
    while waiting:
        reached |= waiting
        waiting = {used for name in waiting for used in uses.get(name, ())} - reached
    return reached


def _names(sql: str) -> set[str]:
    """By its words, so a column that is named like a view counts as that view."""
    words = _NAME.findall(_NO_NAMES.sub(" ", sql).replace('"', "").lower())
    return set(words) - set(_LOCAL.findall(sql))


def _full_name(schema: str, name: str) -> str:
    return name if schema == "main" else f"{schema}.{name}"
