"""What the log needs from a database, and the part of an append that every database shares.

A write goes like this. The mapper turns each event into an `Entry` before any lock is taken, since
that is the slow part. `append` then takes the store's one write lock, and under it:

1. reads the tip, which is the last seq and the peaks of the Merkle tree;
2. looks up each entry's id. One that is there already is a retry, and gets its first seq back;
3. masks the secrets in the new entries if the policy says so, numbers them from the tip, and hashes
   them into the tree (`rows.place`);
4. inserts the rows, their content and their index entries, all in one transaction.

The caller hears of success only once that transaction is synced. So seqs have no gaps, the tree and
the indexes cannot disagree with the rows, and a crash leaves all of an append or none of it. A gate
opens the transaction itself, before it reads state, so that its decision and its event are one
step. Signing comes later and apart (`signer.py`), which is why a writer needs no key.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast
from uuid import UUID

from eventsourcing.persistence import ApplicationRecorder, StoredEvent

from ledger.errors import Conflict, StoreDamaged
from ledger.events import streams
from ledger.log.redaction import screened
from ledger.log.retries import describe_conflict, differences
from ledger.log.rows import (
    CONTROLS,
    Entry,
    Moves,
    Row,
    StoredRecord,
    Tip,
    damaged,
    place,
    record_fields,
)
from ledger.log.tlog.merkle import Frontier
from ledger.util import times

RANK_MAX = SEQ_MAX = 2**63 - 1
PAGE_ROWS_MAX = 4096
PAGE_BYTES_MAX = 16 * 2**20


class Appended(NamedTuple):
    """Where an event is. For a retry, `differs` names any fields unlike the first try's."""

    seq: int
    new: bool
    differs: tuple[str, ...] = ()


class Placed(NamedTuple):
    """New entries as rows, which hold only while the log ends with the hashes `after`."""

    after: bytes
    tip: Tip
    rows: list[Row]
    lookups: list[tuple[str, int]]
    moves: Moves


class Owner(Protocol):
    """The holder of a name, until it lets go or its process ends."""

    def holds(self) -> bool: ...

    def release(self) -> None: ...


class LedgerRecorder(ApplicationRecorder):
    """The seam between the ledger and its store. A database implements the abstract methods.

    Each raises `StoreUnavailable` and never a driver's error. Inside `writing()`, reads on the
    same thread see that transaction.
    """

    clock: Callable[[], datetime] = staticmethod(times.now)
    _tip: Tip | None = None
    _first_hash: bytes | None = None
    _redacts: tuple[tuple[int, bytes], bool] = (0, b""), False

    @property
    @abstractmethod
    def location(self) -> str:
        """What `--ledger` takes, less any password."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[object]:
        """Hold the one write lock over a transaction, which is synced on exit. It can nest."""

    @abstractmethod
    def savepoint(self) -> AbstractContextManager[object]:
        """Inside `writing()`: if the block raises, its own writes are undone, and no others."""

    @abstractmethod
    def own(self, name: str) -> Owner | None:
        """Hold a name against every other process, with no waiting. None if it is held."""

    @abstractmethod
    def is_writing(self) -> bool:
        """Whether this thread is inside `writing()`."""

    @abstractmethod
    def uncommitted(self) -> bool:
        """Whether this thread has written rows that could still be rolled back."""

    @abstractmethod
    def last(self) -> tuple[int, bytes]:
        """The last row's seq and hashes; 0 and none in an empty store."""

    @abstractmethod
    def last_of(self, stream: str) -> tuple[int, bytes]:
        """The same for one stream."""

    @abstractmethod
    def page(self, after: int, stop: int, types: Sequence[str] = ()) -> list[Row]:
        """Rows with after < seq <= stop, in order: at least one, and about a page at most."""

    @abstractmethod
    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> list[StoredRecord]:
        """One stream's rows, each with its seq and content."""

    @abstractmethod
    def existing(self, entries: Sequence[Entry]) -> list[tuple[int | None, int | None]]:
        """For each entry, the seq that has its id already, and its stream's last version."""

    @abstractmethod
    def stored_hashes(self, seq: int) -> bytes: ...

    @abstractmethod
    def insert_rows(
        self, rows: Sequence[Row], lookups: Sequence[tuple[str, int]], moves: Moves
    ) -> None:
        """Called only inside `writing()`."""

    @abstractmethod
    def erase_content(self, seqs: Sequence[int]) -> None:
        """Called only inside `writing()`. Rows then come back with no salt and no content."""

    @abstractmethod
    def purge(self) -> bool:
        """Drop the store's older copies of erased content. False while a reader needs them."""

    @abstractmethod
    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of the store, as a SQLite file."""

    @abstractmethod
    def lookup(self, key: str, limit: int | None = None) -> list[int]:
        """The seqs indexed under a key, newest first."""

    @abstractmethod
    def lookups(self, after: int, stop: int) -> set[tuple[str, int]]:
        """Every index entry of the events with after < seq <= stop."""

    @abstractmethod
    def waiting(self, name: str, limit: int, up_to_rank: int = RANK_MAX) -> list[str]:
        """The streams that wait in a list, lowest rank first."""

    @abstractmethod
    def queue_index(self) -> tuple[int, Moves]:
        """The log's size and every waiting stream, as they were at one moment."""

    @abstractmethod
    def checkpoints(self, limit: int | None = None) -> list[tuple[int, str]]:
        """Signed checkpoints with their sizes, newest first."""

    @abstractmethod
    def insert_checkpoint(self, size: int, note: str) -> None: ...

    @abstractmethod
    def secrets(self) -> dict[str, bytes]: ...

    @abstractmethod
    def audit(self, may_crash: bool = False) -> list[str]:
        """Check the database's own structure. Damage raises; weakened guards are returned.

        A process that `may_crash` is one whose work another would do again.
        """

    @abstractmethod
    def close(self) -> None: ...

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> list[int]:
        return [result.seq for result in self.append(cast(Sequence[Entry], stored_events))]

    def append(self, entries: Sequence[Entry], keep_first: bool = False) -> list[Appended]:
        """Record the entries whose ids are new. A retry gets the first try's seq.

        A changed retry refuses them all or, with `keep_first`, is reported in its result.
        """
        results: list[Appended] = []
        fresh: dict[tuple[str, str], tuple[int, Entry]] = {}
        versions: dict[str, int] = {}
        with self.writing():
            # Numbered here, under the write lock: a database's own sequences leave gaps.
            tip = self.tip()
            for entry, (seq, version) in zip(entries, self.existing(entries), strict=True):
                key = (entry.capture, entry.id)
                if seq is None and key not in fresh:
                    seq = tip.frontier.size + len(fresh) + 1
                    fresh[key], versions[entry.originator_id] = (seq, entry), version or 0
                    results.append(tuple.__new__(Appended, (seq, True, ())))
                    continue
                seq, first = fresh[key] if seq is None else (seq, self.row(seq))
                differs = differences(entry, first)
                if differs and not keep_first:
                    raise Conflict(describe_conflict(entry, first, differs), len(results))
                results.append(Appended(seq, False, differs))
            if fresh:
                now = times.format_time(self.clock())
                numbered: Iterable[tuple[int, Entry]] = fresh.values()
                if self._redacts_under(self._controls_at(tip)):
                    numbered = [(seq, screened(entry)) for seq, entry in numbered]
                # Set aside, since an interrupt can leave its tree half grown at the same size.
                self._tip = None
                placed = place(numbered, tip, versions, now)
                self._tip = tip
                self.insert_rows(*placed)
        return results

    def placing(self, entries: Sequence[Entry]) -> Callable[[], Placed | None]:
        """Inside `writing()`, read what a later append of these needs. Any thread can do the rest.

        That gives None if one of them is a retry.
        """
        tip, found = deepcopy(self.tip()), self.existing(entries)
        redacts = self._redacts_under(self._controls_at(tip))
        after, now = tip.hashes, times.format_time(self.clock())

        def placed() -> Placed | None:
            if any(seq for seq, _ in found) or len({one.id for one in entries}) < len(entries):
                return None
            versions = {e.originator_id: v or 0 for e, (_, v) in zip(entries, found, strict=True)}
            ready = map(screened, entries) if redacts else entries
            numbered = enumerate(ready, tip.frontier.size + 1)
            return Placed(after, tip, *place(numbered, tip, versions, now))

        return placed

    def append_placed(self, placed: Placed) -> list[Appended] | None:
        """Inside `writing()`. None, with nothing recorded, if the log has moved since."""
        if self.tip().hashes != placed.after:
            return None
        self._tip = placed.tip
        self.insert_rows(placed.rows, placed.lookups, placed.moves)
        return [tuple.__new__(Appended, (row[0], True, ())) for row in placed.rows]

    def redacts(self) -> bool:
        """Whether the policy in force has secrets masked. `append` asks again under the lock."""
        return self._redacts_under(self._controls())

    def controls(self) -> tuple[int, bytes]:
        """The seq and hashes of the last change of policy or freezes; 0 and none before any."""
        return self._controls_at(self.tip()) if self.is_writing() else self._controls()

    def _controls_at(self, tip: Tip) -> tuple[int, bytes]:
        tip.controls = tip.controls or self._controls()
        return tip.controls

    def _controls(self) -> tuple[int, bytes]:
        return next(((seq, self.stored_hashes(seq)) for seq in self.lookup(CONTROLS, 1)), (0, b""))

    def _redacts_under(self, controls: tuple[int, bytes]) -> bool:
        known, redacts = self._redacts
        if known != controls:
            latest = self.select_events(streams.POLICY(), desc=True, limit=1)
            redacts = any("redact" in record_fields(one.id, one.state)["data"] for one in latest)
            self._redacts = controls, redacts
        return redacts

    def tip(self) -> Tip:
        """The end of the log. Call it only under the write lock."""
        seq, hashes = self.last()
        tip = self._tip
        # Another process's append or our own rollback shows as another last hash.
        if tip is None or tip.hashes != hashes or tip.frontier.size != seq:
            tip = self._tip = self.read_tip(seq, hashes) if seq else Tip(Frontier())
        return tip

    def remember_ledger(self) -> None:
        """Call it before keeping what every history of one ledger shares, such as its keys."""
        self._first_hash = self._first_hash or self.stored_hashes(1)

    def refuse_other_ledger(self, first_hash: bytes | None = None) -> None:
        """`first_hash` is event 1's, if the caller has just read it."""
        if self._first_hash and self._first_hash != (first_hash or self.stored_hashes(1)):
            raise StoreDamaged(
                f"event 1 of {self.location} has changed since it was opened: "
                "it holds another ledger now, or is damaged"
            )

    def read_tip(self, seq: int, hashes: bytes) -> Tip:
        self.refuse_other_ledger()
        return Tip(Frontier.at(seq, self.stored_hashes), hashes, self.recorded_at(seq))

    def recorded_at(self, seq: int) -> str:
        return recorded_at_in(seq, self.row(seq).record)

    def row(self, seq: int) -> Row:
        for row in self.page(seq - 1, seq):
            return row
        raise damaged(seq)

    def pages(self, after: int, stop: int, types: Sequence[str] = ()) -> Iterator[list[Row]]:
        """A transaction a page, so that a slow reader holds nothing open."""
        while after < stop and (page := self.page(after, stop, types)):
            yield page
            after = page[-1].seq

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> list[StoredRecord]:
        after = (start or 0) - inclusive_of_start
        pages = self.pages(after, SEQ_MAX if stop is None else stop, topics)
        return [row.stored() for row in islice(chain.from_iterable(pages), limit)]

    def max_notification_id(self) -> int:
        return self.last()[0]


def recorded_at_in(seq: int, record: bytes) -> str:
    text = record_fields(seq, record).get("recorded_at")
    if not isinstance(text, str) or not times.is_formatted(text):
        raise damaged(seq)
    return text
