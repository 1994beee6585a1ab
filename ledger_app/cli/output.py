"""Printing answers to standard output, and everything else to standard error."""

import csv
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from itertools import chain, islice
from typing import TYPE_CHECKING

from ledger.errors import LedgerError
from ledger.util.escape import (
    EXCEL_MARK,
    as_cell,
    as_csv,
    as_json,
    as_objects,
    as_text,
    visible,
)
from ledger.util.progress import Progress, unwatched
from ledger_app.cli.options import Format

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_MEASURED_ROWS = 1000
_ROWS_A_WRITE = 16
_PADDED_CELLS_MAX = 70
_COLUMN_CELLS_MIN = 12
_BAR_AFTER_SECONDS = 0.5

Row = Sequence[object]


def agrees(question: str) -> bool:
    print(f"{visible(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.buffer.readline(100) if sys.stdin else b""
    return answer.strip().lower() in (b"y", b"yes")


def say(message: str) -> None:
    with _ending_with_the_reader():
        print(visible(message, keep="\n"), file=sys.stderr)


@contextmanager
def answering() -> Iterator[None]:
    """Write to standard output in this, so that a failure to is known before the exit code is."""
    try:
        with _ending_with_the_reader():
            yield
            sys.stdout.flush()
    except OSError as error:
        # Or Python would try the same bytes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise LedgerError(f"cannot write the answer: {error.strerror}") from None


def print_rows(columns: Sequence[str], rows: Iterable[Row], form: Format) -> None:
    """Streamed, and never cut short. Only a table on a terminal shortens its cells."""
    with answering():
        if form is Format.JSON:
            _print_array(as_objects(columns, rows))
        elif form.is_csv:
            mark, cell = (EXCEL_MARK, as_cell) if form is Format.EXCEL_CSV else ("", as_csv)
            sys.stdout.write(mark)
            writer = csv.writer(sys.stdout, lineterminator="\n")
            writer.writerows(map(cell, row) for row in chain([columns], rows))
        else:
            _print_table(columns, iter(rows))


def print_objects(objects: Iterable[dict[str, object]]) -> None:
    """As JSON, for rows that do not all have the same fields."""
    with answering():
        _print_array(map(as_json, objects))


def print_result(result: Mapping[str, object], form: Format, text: str | None = None) -> None:
    """One answer. `text` is how a person reads it; the default is a field a line."""
    with answering():
        if form is Format.JSON:
            print(as_json(dict(result)))
        elif form.is_csv:
            print_rows(list(result), [list(result.values())], form)
        elif text is not None:
            print_text(text)
        else:
            width = max(map(len, result))
            for name, value in result.items():
                print(f"{name:{width}}  {visible(as_text(value))}".rstrip())


def print_text(text: str) -> None:
    with answering():
        print(visible(text, keep="\n").removesuffix("\n"))


@contextmanager
def _ending_with_the_reader() -> Iterator[None]:
    """As other filters do, so that `| head` is neither an error nor exit 1, which means no."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    # Put back afterwards, or a child or a client that closed its pipe would end us too.
    before = signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGPIPE, before)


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


def _print_array(items: Iterator[str]) -> None:
    opening = "["
    # Under PYTHONUNBUFFERED, as in most containers, each write is a system call.
    while some := list(islice(items, _ROWS_A_WRITE)):
        sys.stdout.write(f"{opening}\n" + ",\n".join(some))
        opening = ","
    print("[]" if opening == "[" else "\n]")


def _print_table(columns: Sequence[str], rows: Iterator[Row]) -> None:
    measured = list(islice(rows, _MEASURED_ROWS))
    needs = [
        max(map(_width, cells)) for cells in zip(*map(_texts, [columns, *measured]), strict=True)
    ]
    numeric = [any(_is_number(row[n]) for row in measured) for n in range(len(columns))]
    screen = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    cap = _PADDED_CELLS_MAX if screen is None else _widest_that_fits(needs, screen)
    shortened = False

    def fitted(text: str, room: int) -> str:
        nonlocal shortened
        if _width(text) <= room:
            return text
        shortened = True
        return _resized(text, room - 1) + "…"

    def across(row: Row, cap: int, widths: list[int]) -> str:
        cells = []
        for value, text, width, right in zip(row, _texts(row), widths, numeric, strict=True):
            shown = text if screen is None or _is_number(value) else fitted(text, cap)
            spare = " " * (width - _width(shown))
            cells.append(spare + shown if right else shown + spare)
        return "  ".join(cells).rstrip()

    if cap is not None:
        widths = [min(need, cap) for need in needs]
        print(across(columns, cap, widths))
        print("  ".join("─" * width for width in widths))
        lines = (across(row, cap, widths) for row in chain(measured, rows))
        while some := list(islice(lines, _ROWS_A_WRITE)):
            print("\n".join(some))
    elif screen is not None:
        # Too many columns to stand side by side, so each gets a line.
        names = [fitted(name, max(screen // 2, _COLUMN_CELLS_MIN)) for name in _texts(columns)]
        width = max(map(_width, names))
        room = max(screen - width - 2, _COLUMN_CELLS_MIN)
        for row in chain(measured, rows):
            print("─" * screen)
            for name, value, text in zip(names, row, _texts(row), strict=True):
                shown = text if _is_number(value) else fitted(text, room)
                print(f"{_resized(name, width)}  {shown}".rstrip())
    if not measured:
        say("(no rows)")
    if shortened:
        say("(… marks a cell cut to fit the screen; --format json or a pipe has it whole)")


def _width(text: str) -> int:
    """Of visible text, in a terminal's cells."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _resized(text: str, width: int) -> str:
    from rich.cells import set_cell_size

    return set_cell_size(text, width)


def _texts(row: Row) -> list[str]:
    return [visible(as_text(value)) for value in row]


def _widest_that_fits(needs: list[int], screen: int) -> int | None:
    """The width to which the widest columns must narrow. None if that leaves them unreadable."""
    caps = range(screen, _COLUMN_CELLS_MIN - 1, -1)
    return next((cap for cap in caps if sum(min(n, cap) + 2 for n in needs) - 2 <= screen), None)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)
