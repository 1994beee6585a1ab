"""Reading files before their turn, on several cores, and recording the small ones together.

Only this process records, in the files' order, so the log is what reading them in turn gives.
Whatever is unusual is left for its turn: a pipe, a large file, a format that takes two passes,
a file that is refused, and one that changes meanwhile.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from inspect import GEN_CLOSED, getgeneratorstate
from typing import NamedTuple

from ledger.errors import BadInput
from ledger.importers.destination import Destination
from ledger.importers.entries import Encode, entries_in, importer_of
from ledger.importers.file_report import FileReport
from ledger.importers.history import ImportHistory
from ledger.importers.reading import Reading
from ledger.importers.side_files import stamping_side_files
from ledger.log.application import BATCH_BYTES_MAX, BATCH_EVENTS_MAX, batches
from ledger.log.rows import Entry
from ledger.util.files import Stamps, StrPath, are_current, open_input, regular_size, stamps_of
from ledger.util.process_pool import Worker, map_ahead

# Files are read, and committed, in lots of about this size.
LOT_BYTES = 2**20
# Enough to keep it busy while this process reads a large file.
_LOTS_A_WORKER = 5
_LOT_FILES_MAX = 100
# It is held in memory until its turn.
_FILE_BYTES_MAX = 16 * 2**20


class ReadFile(NamedTuple):
    reading: Reading
    stamps: Stamps
    lines: list[int]
    entries: list[Entry]


def recorded_ahead(
    to: Destination,
    files: Sequence[StrPath],
    source: str | None,
    history: ImportHistory,
    workers: Sequence[Worker],
) -> Iterator[ReadFile | None]:
    """Each file once it is committed, or None: then import that one before asking for the next."""
    read = partial(_read_lot, to.entry, source)
    for lot in map_ahead(read, _lots(files), workers, jobs_a_worker=_LOTS_A_WORKER):
        waiting = deque(one and one._replace(entries=to.screened(one.entries)) for one in lot)
        while waiting:
            if waiting[0]:
                yield from _record_leading(to, waiting, history)
            if waiting:
                waiting.popleft()
                yield None


def _record_leading(
    to: Destination, waiting: deque[ReadFile | None], history: ImportHistory
) -> list[ReadFile]:
    """Take files from the front into one commit, up to one that must be left for its turn."""
    recorded = []
    with to.transaction(), suppress(BadInput):
        while waiting and (one := waiting[0]):
            # A file that is still the same after this might as well have been read after it.
            one.reading.as_of = to.size()
            if not are_current(one.stamps):
                break
            if one.entries:
                to.record(one.lines, one.entries, one.reading)
            history.add(one.reading)
            recorded.append(one)
            waiting.popleft()
    return recorded


def _lots(files: Sequence[StrPath]) -> Iterator[list[StrPath]]:
    lot: list[StrPath] = []
    held = 0
    for path in files:
        # A large file goes alone, so that the processes' shares can be even.
        if (size := regular_size(path)) >= LOT_BYTES and lot:
            yield lot
            lot, held = [], 0
        lot.append(path)
        if (held := held + size) >= LOT_BYTES or len(lot) == _LOT_FILES_MAX:
            yield lot
            lot, held = [], 0
    yield lot


def _read_lot(encode: Encode, source: str | None, paths: list[StrPath]) -> list[ReadFile | None]:
    lot: list[ReadFile | None] = []
    events = size = 0
    for path in paths:
        # A small file can give much, if it is compressed or has side files.
        has_room = events < BATCH_EVENTS_MAX and size < BATCH_BYTES_MAX
        lot.append(one := _read(encode, source, path) if has_room else None)
        if one:
            events += len(one.entries)
            size += sum(len(entry.content or b"") for entry in one.entries)
    return lot


def _read(encode: Encode, source: str | None, path: StrPath) -> ReadFile | None:
    if not 0 < regular_size(path) <= _FILE_BYTES_MAX:
        return None
    stamps = stamps_of(path)
    with suppress(BadInput), open_input(path) as file, stamping_side_files(stamps):
        if not (importer := importer_of(file, source)).prepare:
            reading = Reading(path, importer, FileReport(str(path)), 0)
            left = entries_in(encode, file, reading)
            lines, entries = next(batches(left), ([], []))
            if getgeneratorstate(left) == GEN_CLOSED and reading.report.source:
                return ReadFile(reading, stamps, lines, entries)
    return None
