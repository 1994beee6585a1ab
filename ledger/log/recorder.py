"""What the log needs from a database, and the part of an append that every database shares."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, cast

from eventsourcing.persistence import ApplicationRecorder, StoredEvent

from ledger import times
from ledger.log.merkle import Frontier
from ledger.log.rows import Entry, Row, Tip, damaged, place, record_fields

PAGE_ROWS_MAX = 4096
PAGE_BYTES_MAX = 16 * 2**20

EventKey = tuple[str, str]  # capture, id


class LedgerRecorder(ApplicationRecorder):
    """The seam between the ledger and its store. A database implements the abstract methods.

    Each raises `StoreUnavailable` and never a driver's error. Inside `writing()`, reads on the
    same thread see that transaction.
    """

    clock: Callable[[], datetime] = staticmethod(times.now)
    _tip: Tip | None = None

    @abstractmethod
    def writing(self) -> AbstractContextManager[object]:
        """Hold the one write lock over a transaction, which is synced on exit. It can nest."""

    @abstractmethod
    def last(self) -> tuple[int, bytes]:
        """The last row's seq and hashes; 0 and none in an empty store."""

    @abstractmethod
    def page(self, after: int, stop: int, types: Sequence[str] = ()) -> list[Row]:
        """Rows with after < seq <= stop, in order: at least one, and about a page at most."""

    @abstractmethod
    def find(self, keys: Iterable[EventKey]) -> dict[EventKey, Row]:
        """The rows that already have these ids."""

    @abstractmethod
    def stream_versions(self, streams: Iterable[str]) -> dict[str, int]:
        """Each stream's last version, or 0."""

    @abstractmethod
    def stored_hashes(self, seq: int) -> bytes: ...

    @abstractmethod
    def insert_rows(self, rows: Sequence[Row], lookups: Sequence[tuple[str, int]]) -> None: ...

    @abstractmethod
    def lookup(self, key: str, limit: int | None = None) -> list[int]:
        """The seqs indexed under a key, newest first."""

    @abstractmethod
    def lookups(self, after: int, stop: int) -> set[tuple[str, int]]:
        """Every index entry of the events with after < seq <= stop."""

    @abstractmethod
    def checkpoints(self, limit: int | None = None) -> list[tuple[int, str]]:
        """Signed checkpoints with their sizes, newest first."""

    @abstractmethod
    def insert_checkpoint(self, size: int, note: str) -> None: ...

    @abstractmethod
    def secrets(self) -> dict[str, bytes]: ...

    @abstractmethod
    def audit(self) -> list[str]:
        """Check the database's own structure. Damage raises; weakened guards are returned."""

    @abstractmethod
    def close(self) -> None: ...

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> list[int]:
        """Number entries under the write lock: a database's own sequences leave gaps."""
        entries = cast(Sequence[Entry], stored_events)
        with self.writing():
            versions = self.stream_versions({entry.originator_id for entry in entries})
            rows = list(place(entries, self.tip(), versions, times.format_time(self.clock())))
            pairs = zip(entries, rows, strict=True)
            self.insert_rows(rows, [(key, row.seq) for one, row in pairs for key in one.lookups])
        return [row.seq for row in rows]

    def tip(self) -> Tip:
        """The end of the log. Call it only under the write lock."""
        seq, hashes = self.last()
        tip = self._tip
        # Another process's append or our own rollback shows as another last hash.
        if tip is None or tip.hashes != hashes or tip.frontier.size != seq:
            recorded_at = self.recorded_at(seq) if seq else ""
            tip = self._tip = Tip(Frontier.at(seq, self.stored_hashes), hashes, recorded_at)
        return tip

    def recorded_at(self, seq: int) -> str:
        text = record_fields(seq, self.row(seq).record).get("recorded_at")
        if not isinstance(text, str) or not times.is_formatted(text):
            raise damaged(seq)
        return text

    def row(self, seq: int) -> Row:
        for row in self.page(seq - 1, seq):
            return row
        raise damaged(seq)

    def pages(self, after: int, stop: int, types: Sequence[str] = ()) -> Iterator[list[Row]]:
        """A transaction a page, so that a slow reader holds nothing open. Rows never change."""
        while after < stop and (page := self.page(after, stop, types)):
            yield page
            after = page[-1].seq

    def max_notification_id(self) -> int:
        return self.last()[0]
