"""Commands that put events in a ledger."""

import os
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from ledger.errors import BadInput
from ledger_app.cli.options import Format, FormatOption, LedgerOption
from ledger_app.cli.output import print_result, print_rows, progress_bar, say

if TYPE_CHECKING:
    from ledger.importers.file_report import FileReport

commands = typer.Typer()

_COUNTS = ("records", "new_calls", "new_events", "already_recorded", "conflicts", "unreadable")


@commands.command()
def init(
    origin: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The name on its checkpoints. Default: a random one"),
    ] = None,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Make an empty ledger with its signing key.

    \b
    Examples:
      ledger init
      ledger init --ledger audit --origin example.com/agents
    """
    from ledger import Ledger

    with Ledger.init(ledger, origin=origin) as made:
        print_result({"ledger": made.location, "key": made.key}, form)


@commands.command()
def demo(
    events: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many; at least 623, for the incidents.")
    ] = 3000,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Generate a history, with a Git repository and traces.

    It is two weeks at a made-up shop, with three incidents to solve. It needs a new or empty
    ledger, since events can never be taken out again.

    \b
    Examples:
      ledger demo --ledger demo
      ledger demo --ledger big --events 100000
    """
    from ledger_app.demo import generate, tour

    with progress_bar() as progress:
        made = generate(ledger, events, progress)
    if made.leak_day == made.mail_day:
        say(
            "warning: the ledger was there already and its time cannot go back, so the incidents "
            "share one moment. In a new folder, each gets its own day"
        )
    print_result(asdict(made), form)
    if form is Format.TABLE:
        tour.show(made, ledger)


@commands.command()
def append(
    file: Annotated[str, typer.Argument(help="JSON Lines, gzipped if it ends in .gz; - for stdin")],
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Record observed events, one JSON object a line.

    Each has type, call_id, occurred_at and actor. If any line is bad, nothing is recorded.
    Appending the same events again adds nothing.

    \b
    Examples:
      ledger append events.jsonl
      echo '{"type": "call.started", "call_id": "c1", "actor": "bot",
             "occurred_at": "2026-03-01T09:30:00Z"}' | tr -d '\\n' | ledger append -
    """
    from ledger import Ledger
    from ledger.util.files import require_present

    require_present([file])
    _without_pydantic_plugins()
    with Ledger(ledger, create=True) as opened, progress_bar() as progress:
        report = opened.append_file(file, progress=progress)
    if report.assumed_utc:
        say(f"warning: UTC was assumed for times with no offset, in {report.assumed_utc:,} events")
    text = f"Recorded {report.new:,} new events; {report.already_recorded:,} were there already."
    print_result(asdict(report), form, text)


@commands.command("import")
def import_(
    paths: Annotated[list[str], typer.Argument(help="Files and folders; - for stdin")],
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="claude-code, codex, gemini, otlp, governance, holon or opa. Default: any",
        ),
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on importing as the logs grow, until Ctrl-C.")
    ] = False,
    producer: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="With --follow, its name for `producer expect`. Default: import"
        ),
    ] = None,
    ledger: LedgerOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Record the logs that your agents already wrote.

    Reads Claude Code, Codex and Gemini CLI logs, OTLP/JSON traces, governance.end lines, OPA's
    decision logs, and the events and exports of Holon, an agent runtime. Run it as often as you
    like: only what is new is added. What cannot be read is reported, and the rest is kept.

    \b
    Examples:
      ledger import ~/.claude/projects ~/.codex/sessions ~/.gemini/tmp
      ledger import ~/.claude/projects --follow
      ledger import traces.jsonl.gz --source otlp --format json
    """
    from ledger.importers.file_report import warnings_of

    if producer is not None and not follow:
        raise BadInput("--producer is for --follow")
    if follow:
        from ledger_app.cli.following import follow_logs

        reports = follow_logs(ledger, paths, source, "import" if producer is None else producer)
    else:
        reports = _import_once(ledger, paths, source)
    for report in reports:
        for problem in () if follow else warnings_of([report]):
            say(f"warning: {problem}")
        if (unlisted := report.conflicts + report.unreadable - len(report.problems)) > 0:
            say(f"warning: {report.path}: and {unlisted:,} more")
    if form is Format.JSON:
        files = [vars(report) for report in reports]
        skipped = sum(report.source is None for report in reports)
        print_result({**_totals(reports), "skipped_files": skipped, "files": files}, form)
    elif form.is_csv:
        rows = ([one.path, one.source, *_totals([one]).values()] for one in reports)
        print_rows(["path", "source", *_COUNTS, "ignored"], rows, form)
    else:
        _print_by_source(reports)
        say("Next, `ledger report` says what the agents did, and what deserves a look.")


def _without_pydantic_plugins() -> None:
    """Or it reads every installed package's entry points, here and in each worker."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")


def _import_once(ledger: str | None, paths: list[str], source: str | None) -> "list[FileReport]":
    _without_pydantic_plugins()
    with _workers_if_new(ledger, paths):
        from ledger import Ledger
        from ledger.importers.paths import check_request

        check_request(paths, source)
        with Ledger(ledger, create=True) as opened, progress_bar() as progress:
            return opened.import_logs(*paths, source=source, progress=progress)


def _workers_if_new(ledger: str | None, paths: list[str]) -> AbstractContextManager[object]:
    """A ledger that is yet to be made knows no file, so the workers can start meanwhile."""
    from ledger.util.user_folders import default_ledger

    place = str(ledger or os.environ.get("LEDGER_URL") or default_ledger())
    if "://" in place or os.path.exists(os.path.expanduser(place)):  # noqa: PTH110, PTH111 (never raise)
        return nullcontext()
    from ledger.importers.side_files import logs_in
    from ledger.importers.workers import workers_for

    return workers_for(logs_in(paths))


def _totals(reports: "list[FileReport]") -> dict[str, int]:
    counts = {name: sum(getattr(report, name) for report in reports) for name in _COUNTS}
    return counts | {"ignored": sum(report.ignored.total() for report in reports)}


def _print_by_source(reports: "list[FileReport]") -> None:
    rows = []
    for source in sorted({report.source for report in reports}, key=lambda name: name or "~"):
        own = [report for report in reports if report.source == source]
        rows.append([source or "(skipped)", len(own), *_totals(own).values()])
    headings = ["source", "files", "records", "new calls", "new events", "known", "conflicts"]
    print_rows([*headings, "unreadable", "ignored"], rows, Format.TABLE)
    if unchanged := sum(report.unchanged for report in reports):
        say(f"Unchanged since an earlier import, and not read again: {unchanged:,} of the files.")
    ignored = sum((report.ignored for report in reports), Counter[str]())
    if ignored:
        kinds = ", ".join(f"{kind:.40} ({count:,})" for kind, count in ignored.most_common(4))
        more = ", and more that --format json lists" if len(ignored) > 4 else ""
        say(f"Ignored records hold no prompt, call or result: {kinds}{more}.")
