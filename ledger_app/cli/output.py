"""Printing answers to standard output, and everything else to standard error."""

import csv
import shutil
import signal
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from itertools import chain, islice
from typing import TYPE_CHECKING

from ledger.progress import Progress, unwatched
from ledger_app.cli.cells import as_csv, as_json, as_text, visible
from ledger_app.cli.options import Format

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_MEASURED_ROWS = 1000
_PADDED_CELLS_MAX = 70
_COLUMN_CELLS_MIN = 8
_BAR_AFTER_SECONDS = 0.5

Row = Sequence[object]


def say(message: str) -> None:
    print(visible(message, keep="\n"), file=sys.stderr)


def end_quietly_with_the_reader() -> None:
    """As other filters do, so that `| head` is no error."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def print_rows(columns: Sequence[str], rows: Iterable[Row], form: Format) -> None:
    """Streamed, and never cut short. Only a table on a terminal shortens its cells."""
    end_quietly_with_the_reader()
    if form is Format.JSON:
        _print_json(columns, rows)
    elif form is Format.CSV:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerows(map(as_csv, row) for row in chain([columns], rows))
    else:
        _print_table(columns, iter(rows))


def print_result(result: Mapping[str, object], form: Format, text: str | None = None) -> None:
    """One answer. `text` is how a person reads it; the default is a field a line."""
    if form is Format.JSON:
        print(as_json(dict(result)))
    elif form is Format.CSV:
        print_rows(list(result), [list(result.values())], form)
    elif text is not None:
        print(visible(text, keep="\n").removesuffix("\n"))
    else:
        width = max(map(len, result))
        for name, value in result.items():
            print(f"{name:{width}}  {visible(as_text(value))}".rstrip())


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, once the work has proved long."""
    if not sys.stderr.isatty():
        yield unwatched
        return
    began = time.monotonic()
    shown: list[Bar] = []
    with ExitStack() as stack:

        def advance(stage: str, done: int, total: int) -> None:
            if not shown and time.monotonic() - began > _BAR_AFTER_SECONDS:
                shown.append(stack.enter_context(_new_bar()))
            for bar in shown:
                if bar.tasks[0].description != stage:
                    bar.reset(bar.task_ids[0], description=stage)
                bar.update(bar.task_ids[0], completed=done, total=total)

        yield advance


def _new_bar() -> "Bar":
    from rich.console import Console
    from rich.progress import Progress as Bar

    bar = Bar(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    return bar


def _print_json(columns: Sequence[str], rows: Iterable[Row]) -> None:
    names: list[str] = []
    for column in columns:
        # A join repeats names, and an object would keep only one of them.
        name, copy = column, 0
        while name in names or (copy and name in columns):
            copy += 1
            name = f"{column}_{copy}"
        names.append(name)
    keys = [f"{as_json(name)}: " for name in names]
    opening = "["
    for row in rows:
        members = ", ".join([key + as_json(value) for key, value in zip(keys, row, strict=True)])
        sys.stdout.write(f"{opening}\n{{{members}}}")
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _print_table(columns: Sequence[str], rows: Iterator[Row]) -> None:
    from rich.cells import cell_len, set_cell_size

    def texts(row: Row) -> list[str]:
        return [visible(as_text(value)) for value in row]

    measured = list(islice(rows, _MEASURED_ROWS))
    widths = [
        max(map(cell_len, cells)) for cells in zip(*map(texts, [columns, *measured]), strict=True)
    ]
    numeric = [any(_is_number(row[n]) for row in measured) for n in range(len(columns))]
    on_terminal = sys.stdout.isatty()
    if on_terminal:
        widths = _fitted(widths, shutil.get_terminal_size().columns)
    else:
        widths = [min(width, _PADDED_CELLS_MAX) for width in widths]

    def print_row(row: Row) -> None:
        cells = []
        for text, width, right in zip(texts(row), widths, numeric, strict=True):
            spare = width - cell_len(text)
            if spare < 0 and on_terminal and not right:
                cells.append(set_cell_size(text, width - 1) + "…")
            else:
                cells.append(" " * spare + text if right else text + " " * spare)
        print("  ".join(cells).rstrip())

    print_row(columns)
    print("  ".join("─" * width for width in widths))
    for row in chain(measured, rows):
        print_row(row)
    if not measured:
        say("(no rows)")


def _fitted(widths: list[int], screen: int) -> list[int]:
    """Narrow the widest columns until the row fits the screen."""
    for cap in range(screen, _COLUMN_CELLS_MIN, -1):
        if sum(min(width, cap) + 2 for width in widths) - 2 <= screen:
            return [min(width, cap) for width in widths]
    return [min(width, _COLUMN_CELLS_MIN) for width in widths]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)
