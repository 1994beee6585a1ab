"""Appending observed events: all of the input is checked before any of it is recorded."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from itertools import chain

from ledger.errors import Conflict
from ledger.importers.native.schema import observed_event
from ledger.importers.native.spool import Part, spooling, unpacked
from ledger.importers.native.validate import LOT_EVENTS, Checked, checked, checked_lines
from ledger.log.application import Log, batches
from ledger.log.recorder import Appended
from ledger.log.retries import describe_conflict, differences, naming_conflicts
from ledger.log.rows import Entry, Row
from ledger.util.files import InputFile
from ledger.util.progress import Progress, unwatched


@dataclass
class AppendReport:
    new: int = 0
    already_recorded: int = 0
    assumed_utc: int = 0
    """Events with a time that had no offset."""
    last_seq: int | None = None
    """The highest seq among the events given, whether new or not."""


def append_many(log: Log, events: Iterable[object]) -> AppendReport:
    found = checked(log.mapper, enumerate(events, 1), "event", redacts=log.recorder.redacts())
    return Appending(log, "event").all(found)


def append_lines(log: Log, file: InputFile, progress: Progress) -> AppendReport:
    with closing(checked_lines(log.subject_key, log.recorder.redacts(), file, progress)) as found:
        return Appending(log, f"{file.name}, line").in_parts(found, progress)


def append_one(log: Log, given: object) -> AppendReport:
    """The same without the batching, for an agent that records each event as it happens."""
    report = AppendReport()

    def prepare() -> Entry:
        event, assumed_utc = observed_event(given)
        report.assumed_utc = int(assumed_utc)
        return log.mapper.to_stored_event(event)

    report.last_seq, new, _ = log.group_commit.append(prepare)
    report.new, report.already_recorded = int(new), int(not new)
    return report


class Appending:
    """`place` is what an error calls an event, before its number: "events.jsonl, line"."""

    def __init__(self, log: Log, place: str) -> None:
        self.report = AppendReport()
        self._log = log
        self._place = place

    def all(self, found: Iterable[Checked]) -> AppendReport:
        lots = batches(self.entries(found), LOT_EVENTS)
        first, second = next(lots, None), next(lots, None)
        if first and second:
            self.in_parts((Part.of(lot), 0) for lot in chain([first, second], lots))
        elif first:
            with self.naming_conflicts(first[0]):
                self.count(self._log.recorder.append(first[1]))
        return self.report

    def entries(self, found: Iterable[Checked]) -> Iterator[tuple[int, Entry]]:
        for line, entry, assumed_utc in found:
            self.report.assumed_utc += assumed_utc
            yield line, entry

    def naming_conflicts(self, lines: list[int]) -> AbstractContextManager[None]:
        return naming_conflicts(self._place, lines)

    def count(self, results: Sequence[Appended]) -> None:
        new, report = sum(result.new for result in results), self.report
        report.new += new
        report.already_recorded += len(results) - new
        if results:
            report.last_seq = max(report.last_seq or 0, max(results).seq)

    def in_parts(
        self, parts: Iterable[tuple[Part, int]], progress: Progress = unwatched
    ) -> AppendReport:
        from ledger.log.bulk import append_batches

        with spooling() as spool:
            for part, assumed_utc in parts:
                self.report.assumed_utc += assumed_utc
                spool.add(self._unrecorded(part))
            for line, retry, first in spool.repeats():
                self._refuse_if_changed(line, retry, first)
            progress("Recording", done := 0, spool.size)
            with closing(append_batches(self._log.recorder, spool.batches(), self._place)) as each:
                for results in each:
                    self.count(results)
                    progress("Recording", done := done + len(results), spool.size)
        return self.report

    def _unrecorded(self, part: Part) -> Part:
        recorder, known = self._log.recorder, []
        ids_alone = [Entry("", "", b"", "observed", id_, None, None, ()) for id_ in part.ids]
        seqs = [seq for seq, _ in recorder.existing(ids_alone)]
        if not any(seqs):
            return part
        lines, entries = [], []
        for line, entry, seq in zip(*unpacked(part.packed), seqs, strict=True):
            if seq is None:
                lines.append(line)
                entries.append(entry)
            else:
                self._refuse_if_changed(line, entry, recorder.row(seq))
                known.append(Appended(seq, new=False))
        self.count(known)
        return Part.of((lines, entries))

    def _refuse_if_changed(self, line: int, retry: Entry, first: Entry | Row) -> None:
        if fields := differences(retry, first):
            raise Conflict(f"{self._place} {line}: {describe_conflict(retry, first, fields)}")
