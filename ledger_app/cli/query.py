"""Commands that read the log and its views."""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated

import typer

from ledger.errors import BadInput
from ledger.times import parse_time
from ledger_app.cli.cells import Json
from ledger_app.cli.options import Format, FormatOption, LedgerOption
from ledger_app.cli.output import (
    Row,
    end_quietly_with_the_reader,
    print_result,
    print_rows,
    progress_bar,
    say,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from ledger.log.rows import Row as StoredRow

commands = typer.Typer()

SQL_BYTES_MAX = 2**20
_LISTED = ("seq", "occurred_at", "type", "capture", "actor")
_DETAILED = ("id", "recorded_at", "session_id", "trace_id", "git_commit")


@commands.command()
def log(
    raw: Annotated[
        bool, typer.Option("--raw", help="Each record's exact leaf bytes, one a line.")
    ] = False,
    after: Annotated[
        int, typer.Option(min=0, max=2**62, metavar="SEQ", help="Start after this event.")
    ] = 0,
    limit: Annotated[
        int | None, typer.Option(min=0, max=2**62, metavar="N", help="List at most this many.")
    ] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TYPE", help="Only these. Repeatable.")
    ] = None,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """List events in seq order, without their content.

    \b
    Examples:
      ledger log --type call.finished --limit 20
      ledger log --raw --after 41 --limit 1 > 42.record
    """
    from ledger.events import EVENT_TYPES
    from ledger.log.folder import Folder

    for name in types or ():
        if name not in EVENT_TYPES:
            raise BadInput(f"no event type is {name!r:.60}; there are {', '.join(EVENT_TYPES)}")
    with Folder(ledger).open(read_only=True) as opened:
        pages = opened.recorder.pages(after, opened.size(), types or ())
        rows = islice(chain.from_iterable(pages), limit)
        if raw:
            end_quietly_with_the_reader()
            sys.stdout.buffer.writelines(row.record + b"\n" for row in rows)
        else:
            names = (*_LISTED, *(() if form is Format.TABLE else _DETAILED), "data")
            print_rows(names, _listed(rows, names), form)


@commands.command()
def rebuild(ledger: LedgerOption = None, form: FormatOption = Format.TABLE) -> None:
    """Discard cache/ and replay the log into it again.

    \b
    Example:
      ledger rebuild
    """
    import projections

    with progress_bar() as progress:
        events = projections.rebuild(ledger, progress=progress)
    print_result({"events": events}, form, f"Replayed {events:,} events.")


@commands.command()
def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL; - reads it from stdin")],
    repos: Annotated[
        list[str] | None,
        typer.Option("--repo", metavar="PATH", help="A Git repository to join. Repeatable."),
    ] = None,
    traces: Annotated[
        list[str] | None,
        typer.Option("--traces", metavar="PATH", help="OTLP/JSON file or folder. Repeatable."),
    ] = None,
    as_of: Annotated[
        str | None,
        typer.Option(metavar="SEQ_OR_TIME", help="Answer from what had been recorded by then."),
    ] = None,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Ask in SQL.

    Views: events, prompts, tool_calls, decisions, approvals, receipts, call_commits,
    git_commits and git_changes (with --repo), spans (with --traces).

    \b
    Examples:
      ledger sql "DESCRIBE tool_calls"
      ledger sql "SELECT tool, args FROM tool_calls WHERE outcome IN ('rejected', 'denied')"
      ledger sql --repo . "SELECT call_id, relation, subject
          FROM call_commits LEFT JOIN git_commits USING (git_commit)"
      ledger sql --as-of 2026-03-01T00:00Z "FROM approvals WHERE status = 'pending'"
    """
    import queries
    from ledger.files import read_text

    text = read_text(query, SQL_BYTES_MAX) if query == "-" else query
    with progress_bar() as progress:
        db = queries.connect(
            ledger,
            repos=repos or (),
            traces=traces or (),
            as_of=as_of,
            git_changes=not repos or "git_changes" in text.lower(),
            progress=progress,
        )
    if as_of and not as_of.strip().isdecimal() and parse_time(as_of).tzinfo is None:
        say(f"warning: --as-of {as_of} has no offset, so UTC was assumed")
    for view, option, given in (
        ("git_c(ommits|hanges)", "--repo", repos),
        ("spans", "--traces", traces),
    ):
        if not given and (named := re.search(rf"\b{view}\b", text, re.IGNORECASE)):
            say(f"warning: {named[0]} is empty without {option}")
    with db:
        print_query(db, text, form)


def print_query(db: "DuckDBPyConnection", query: str, form: Format) -> None:
    import duckdb

    try:
        if not duckdb.extract_statements(query.encode(errors="replace").decode()):
            raise BadInput("the query is empty")
        db.execute(query)
        nested = [str(column[1]) == "JSON" for column in db.description]
        print_rows([column[0] for column in db.description], _fetched(db, nested), form)
    except duckdb.Error as error:
        hint = 'Try "SHOW TABLES" for the views, and "DESCRIBE tool_calls" for a view\'s columns.'
        lost = isinstance(error, duckdb.CatalogException | duckdb.BinderException)
        raise BadInput(f"{error}\n{hint}" if lost else str(error)) from None


def _fetched(db: "DuckDBPyConnection", nested: list[bool]) -> Iterator[Row]:
    while rows := db.fetchmany(1024):
        for row in rows:
            yield [
                Json(value) if is_json and value is not None else value
                for value, is_json in zip(row, nested, strict=True)
            ]


def _listed(rows: "Iterable[StoredRow]", names: tuple[str, ...]) -> Iterator[Row]:
    from ledger.log.rows import record_fields

    for row in rows:
        fields = record_fields(row.seq, row.record)
        yield [fields.get(name) for name in names]
