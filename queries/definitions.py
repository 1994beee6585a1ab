"""What a connection can define, and how much of it a query needs."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import duckdb

from queries.catalog import definition

_CREATED = re.compile(r"^(?=CREATE \w+ ([\w.]+))", re.MULTILINE)
_NO_NAMES = re.compile(r"'[^']*'|--.*")
_NAME = re.compile(r"\bbase\.\w+|\w+")

# Parsing is most of the cost of defining a view, so a process does it once.
_parsed: dict[str, list[duckdb.Statement]] = {}


class Definition(NamedTuple):
    names: tuple[str, ...]
    """The views, macros and tables that it creates. Those in `base` have that prefix."""
    create: Callable[[duckdb.DuckDBPyConnection], object]
    reads: str = ""
    """SQL that names all that it depends on."""
    needs_python: bool = False
    """Whether it takes imports or work that are slow beside DuckDB's own."""


@cache
def in_file(name: str) -> list[Definition]:
    """One for each statement of `views/NAME.sql`."""
    _, *parts = _CREATED.split(definition(name))
    return [
        Definition((created,), partial(_execute, sql), sql)
        for created, sql in zip(parts[::2], parts[1::2], strict=True)
    ]


def needed_by(sql: str, definitions: Sequence[Definition]) -> list[Definition]:
    """In the order given. It goes by words, so a column that is named like a view counts as one."""
    by_name = {name: one for one in definitions for name in one.names}
    # A user's SQL may quote a name, or put `base` on the search path.
    words, waiting = set(re.findall(r"\w+", sql.lower())), set(_NAME.findall(sql.lower()))
    waiting |= words | {f"base.{word}" for word in words if "base" in waiting}
    reached = set[str]()
    while waiting := waiting & (by_name.keys() - reached):
        reached |= waiting
        waiting = {name for found in waiting for name in _names_in(by_name[found].reads)}
    return [one for one in definitions if reached.intersection(one.names)]


def statements(db: duckdb.DuckDBPyConnection, sql: str) -> list[duckdb.Statement]:
    if sql not in _parsed:
        _parsed[sql] = db.extract_statements(sql)
    return _parsed[sql]


def _execute(sql: str, db: duckdb.DuckDBPyConnection) -> None:
    for statement in statements(db, sql):
        db.execute(statement)


@cache
def _names_in(sql: str) -> set[str]:
    return set(_NAME.findall(_NO_NAMES.sub(" ", sql).lower()))
