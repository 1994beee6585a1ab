"""Appending observed events: all of the input is checked before any of it is recorded."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

from ledger.errors import BadInput, Conflict, StoreUnavailable
from ledger.importers.observed import observed_event
from ledger.log.application import BATCH_EVENTS_MAX, Log, batches
from ledger.log.recorder import Appended
from ledger.log.rows import Entry, Row, describe_conflict, differences
from ledger.progress import Progress, unwatched

Batch = tuple[list[int], list[Entry]]


@dataclass
class AppendReport:
    new: int = 0
    already_recorded: int = 0
    assumed_utc: int = 0
    """Events with a time that had no offset."""
    last_seq: int | None = None
    """The highest seq among the events given, whether new or not."""


def append_observed(
    log: Log, numbered: Iterable[tuple[int, Any]], place: str, progress: Progress = unwatched
) -> AppendReport:
    """`place` is what an error calls an event, before its number: "events.jsonl, line"."""
    appending = Appending(log, place)
    lots = batches(appending.entries(numbered))
    first, second = next(lots, None), next(lots, None)
    if first and second:
        appending.in_batches(chain([first, second], lots), progress)
    elif first:
        appending.record(first)
    return appending.report


def append_one(log: Log, given: object) -> AppendReport:
    """The same without the batching, for a host that records each event as it happens."""
    event, assumed_utc = observed_event(given)
    [(seq, new, _)] = log.recorder.append([log.mapper.to_stored_event(event)])
    return AppendReport(int(new), int(not new), int(assumed_utc), seq)


class Appending:
    def __init__(self, log: Log, place: str, via: str | None = None) -> None:
        self.report = AppendReport()
        self._via = via
        self._log = log
        self._place = place

    def entries(self, numbered: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Entry]]:
        for line, given in numbered:
            try:
                event, assumed_utc = observed_event(given, self._via)
                entry = self._log.mapper.to_stored_event(event)
            except BadInput as error:
                raise BadInput(f"{self._place} {line}: {error}") from None
            self.report.assumed_utc += assumed_utc
            yield line, entry

    def record(self, batch: Batch) -> None:
        lines, entries = batch
        with self.naming_conflicts(lines):
            self.count(self._log.recorder.append(entries))

    @contextmanager
    def naming_conflicts(self, lines: list[int]) -> Iterator[None]:
        try:
            yield
        except Conflict as error:
            raise Conflict(f"{self._place} {lines[error.index]}: {error}") from None

    def count(self, results: Iterable[Appended]) -> None:
        for result in results:
            self._count(result.seq, result.new)

    def in_batches(self, lots: Iterable[Batch], progress: Progress) -> None:
        try:
            with closing(_Spool()) as spool:
                for batch in lots:
                    spool.add(self._unrecorded(batch))
                for line, retry, first in spool.repeats():
                    self._refuse_if_changed(line, retry, first)
                for done in range(0, spool.size, BATCH_EVENTS_MAX):
                    progress("Recording", done, spool.size)
                    parts = batches(spool.entries(done, done + BATCH_EVENTS_MAX))
                    # Read outside the lock, which is also when other writers get their turn.
                    ready = next(parts)
                    with self._log.transaction():
                        for part in chain([ready], parts):
                            self.record(part)
        except sqlite3.Error as error:
            raise StoreUnavailable(f"cannot set the input aside in TMPDIR: {error}") from None

    def _unrecorded(self, batch: Batch) -> Iterator[tuple[int, Entry]]:
        recorder = self._log.recorder
        for line, entry, (seq, _) in zip(*batch, recorder.survey(batch[1]), strict=True):
            if seq is None:
                yield line, entry
            else:
                self._refuse_if_changed(line, entry, recorder.row(seq))
                self._count(seq, new=False)

    def _refuse_if_changed(self, line: int, retry: Entry, first: Entry | Row) -> None:
        if fields := differences(retry, first):
            raise Conflict(f"{self._place} {line}: {describe_conflict(retry, first, fields)}")

    def _count(self, seq: int, new: bool) -> None:
        self.report.new += new
        self.report.already_recorded += not new
        self.report.last_seq = max(self.report.last_seq or 0, seq)


class _Spool:
    """Checked entries waiting on disk, in a temporary database that has no name to leave behind."""

    def __init__(self) -> None:
        self.size = 0
        self._db = sqlite3.connect("")
        self._db.execute("PRAGMA journal_mode=OFF")
        self._db.execute("CREATE TABLE spool (line, id, stream, type, state, salt, content, keys)")

    def add(self, numbered: Iterable[tuple[int, Entry]]) -> None:
        rows = [
            (line, e.id, e.originator_id, e.topic, e.state, e.salt, e.content, " ".join(e.lookups))
            for line, e in numbered
        ]
        self._db.executemany("INSERT INTO spool VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self.size += len(rows)

    def entries(self, after: int, stop: int) -> Iterator[tuple[int, Entry]]:
        rows = self._db.execute("SELECT * FROM spool WHERE rowid > ? AND rowid <= ?", (after, stop))
        for line, id_, stream, type_, state, salt, content, keys in rows:
            yield line, Entry(stream, type_, state, "observed", id_, salt, content, keys.split())

    def repeats(self) -> Iterator[tuple[int, Entry, Entry]]:
        """Each later use of an id, with the first."""
        query = "SELECT group_concat(rowid) FROM spool GROUP BY id HAVING count(*) > 1"
        for (positions,) in self._db.execute(query):
            uses = (next(self.entries(n - 1, n)) for n in sorted(map(int, positions.split(","))))
            _, first = next(uses)
            yield from ((line, retry, first) for line, retry in uses)

    def close(self) -> None:
        self._db.close()
