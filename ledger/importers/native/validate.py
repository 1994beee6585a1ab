"""Making entries of observed events, here or, for a long file, in several processes."""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from ledger.errors import BadInput
from ledger.importers.layouts import parse
from ledger.importers.native.schema import observed_event
from ledger.importers.native.spool import Part
from ledger.log.mapper import RecordMapper
from ledger.log.redaction import screened
from ledger.log.rows import Entry
from ledger.util.files import InputFile, Line, Unreadable, objects_in
from ledger.util.process_pool import spread
from ledger.util.progress import Progress

# Below this, starting the workers takes longer than they save.
SHARED_FROM_BYTES = 8 * 2**20
# One process reads and sets aside for them all, and keeps up with no more.
_WORKERS_MAX = 4
_LOT_CHARS = 2**19
LOT_EVENTS = 1000
# Each step takes this many lines in turn, while its code is in the processor's cache.
_STEP_LINES = 100

# An event's number and entry, and whether UTC was assumed.
Checked = tuple[int, Entry, bool]


def checked(
    mapper: RecordMapper,
    numbered: Iterable[tuple[int, Any]],
    place: str,
    stamp: Mapping[str, str] = {},
    redacts: bool = False,
) -> Iterator[Checked]:
    """`place` is what an error calls an event, before its number."""
    for number, given in numbered:
        try:
            event, assumed_utc = observed_event(given, stamp)
            entry = mapper.to_stored_event(event)
        except BadInput as error:
            raise BadInput(f"{place} {number}: {error}") from None
        yield number, screened(entry) if redacts else entry, assumed_utc


def checked_lines(
    subject_key: bytes, redacts: bool, file: InputFile, progress: Progress
) -> Generator[tuple[Part, int], None, None]:
    """Each lot, and in how many of its events UTC was assumed."""
    lots = _lots(file.watched_lines(progress))
    workers = min(os.cpu_count() or 1, _WORKERS_MAX)
    check = partial(_check_lot, subject_key, redacts, file.name)
    shared = workers > 1 and file.size >= SHARED_FROM_BYTES
    yield from spread(check, lots, workers) if shared else map(check, lots)


def _check_lot(key: bytes, redacts: bool, name: str, lines: list[Line]) -> tuple[Part, int]:
    mapper = RecordMapper(lambda: key)
    entries: list[Entry] = []
    assumed = 0
    for start in range(0, len(lines), _STEP_LINES):
        some = lines[start : start + _STEP_LINES]
        try:
            if isinstance(some[-1], Unreadable):
                raise BadInput(some[-1].cause)
            values = [parse(text) for _, text in some]
            events, had_no_offset = zip(*map(observed_event, values), strict=True)
            made = list(map(mapper.to_stored_event, events))
        except BadInput:
            # Line by line, which names the first that is bad.
            list(checked(mapper, objects_in(name, some), f"{name}, line"))
            raise
        entries += map(screened, made) if redacts else made
        assumed += sum(had_no_offset)
    return Part.of(([line[0] for line in lines], entries)), assumed


def _lots(lines: Iterable[Line]) -> Iterator[list[Line]]:
    lot: list[Line] = []
    size = 0
    for line in lines:
        lot.append(line)
        size += len(line[1])
        if isinstance(line, Unreadable):
            break
        if size >= _LOT_CHARS or len(lot) == LOT_EVENTS:
            yield lot
            lot, size = [], 0
    yield lot
