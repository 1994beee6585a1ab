"""Checking events against their hashes, content and index entries, in seq order."""

from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple, cast

import orjson

from ledger import events
from ledger.errors import LedgerError, VerificationFailed
from ledger.log import rows
from ledger.log.application import Log
from ledger.log.erased import Erased
from ledger.log.location import locate
from ledger.log.rows import Moves, Row, content_digest
from ledger.log.tlog.merkle import HASH_BYTES, Frontier
from ledger.util.progress import Progress, unwatched

_COPIED_COLUMNS = ("seq", "capture", "id", "stream", "stream_version", "type")
_copied = itemgetter(*_COPIED_COLUMNS)
# Spelled out, since the event types take longer to import than a short log takes to verify.
_ERASURE = "erasure.requested"
# So few stay in the processor's cache between being read and being checked.
_PAGE_ROWS = 512


class Claim(NamedTuple):
    """What a checkpoint says, and what an error calls it."""

    name: str
    size: int
    root: bytes


class Range(NamedTuple):
    """The events with after < seq <= stop, and the claims that end among them."""

    after: int
    stop: int
    claims: Sequence[Claim]


class Checked(NamedTuple):
    """A range that holds, provided that the events before it end as `assumed`."""

    assumed: tuple[Frontier, str]
    reached: tuple[Frontier, str]
    erased: int
    moves: Moves


def check_ahead(log: Log, part: Range) -> Checked | None:
    """Check a range from the hashes stored before it. None leaves it to the walk."""
    try:
        tree = Frontier.at(part.after, log.recorder.stored_hashes)
        recorded_at = log.recorder.recorded_at(part.after) if part.after else ""
        walk = Walk(log, part.claims, (tree.copy(), recorded_at))
        walk.through(part.stop)
    except Exception:  # It began from hashes that nobody has checked yet.
        return None
    return Checked((tree, recorded_at), (walk.tree, walk.recorded_at), walk.erased, walk.moves)


def check_elsewhere(address: str, part: Range) -> Checked | None:
    """The same in a worker process, which opens the log for itself."""
    with suppress(LedgerError), locate(address).examine() as log:
        return check_ahead(log, part)
    return None


def audit_elsewhere(address: str) -> list[str] | None:
    """The database's own structure, in a worker. None leaves it to the caller to name the fault."""
    with suppress(LedgerError), locate(address).examine() as log:
        return log.recorder.audit(may_crash=True)
    return None


class Walk:
    """One pass in seq order, which stops at the first event that does not hold."""

    def __init__(
        self, log: Log, claims: Sequence[Claim], start: tuple[Frontier, str] | None = None
    ) -> None:
        self.tree, self.recorded_at = start or (Frontier(), "")
        self.signed = self.erased = 0
        self.moves = Moves()
        self._log = log
        self._recorder = log.recorder
        self._is_partial = start is not None
        self._erasures: Erased | None = None
        self._ahead = sorted(claims, key=lambda claim: claim.size, reverse=True)
        self._meet_checkpoints()

    def through(self, size: int, progress: Progress = unwatched) -> None:
        while (after := self.tree.size) < size:
            if not (page := self._recorder.page(after, min(after + _PAGE_ROWS, size))):
                break
            keys: set[tuple[str, int]] = set()
            try:
                self._check(page, keys)
            except VerificationFailed as fault:
                # Or which of two faults is named would depend on where the pages end.
                self._check_index(keys, after, (fault.seq or 1) - 1)
                raise
            self._check_index(keys, after, self.tree.size)
            progress("Verifying", self.tree.size, size)
        if self.tree.size < max(size, 1):
            raise bad_event(self.tree.size + 1, "is missing")

    def skip(self, checked: Checked) -> bool:
        """Pass over a range that was checked ahead, if it began just where this walk is."""
        if checked.assumed != (self.tree, self.recorded_at):
            return False
        self.tree, self.recorded_at = checked.reached
        self.erased += checked.erased
        for stream, place in checked.moves.items():
            self._move(stream, place)
        while self._ahead and self._ahead[-1].size <= self.tree.size:
            self.signed = self._ahead.pop().size
        return True

    def finish(self, queue_index: Moves) -> None:
        if self._ahead:
            name, size, _ = self._ahead[0]
            raise bad_event(
                self.tree.size + 1,
                f"is missing: {name} has {size} events, the log {self.tree.size}",
            )
        for stream, _ in queue_index.items() ^ self.moves.items():
            first = self._recorder.select_events(stream, limit=1)
            fault = f"the queue index does not list {stream!r:.200} where the records put it"
            raise VerificationFailed(fault, first[0].id if first else None)

    def _check_index(self, keys: set[tuple[str, int]], after: int, stop: int) -> None:
        if odd := [seq for _, seq in keys ^ self._recorder.lookups(after, stop) if seq <= stop]:
            raise bad_event(int(min(odd)), "is not indexed as its record says")

    def _check(self, page: list[Row], keys: set[tuple[str, int]]) -> None:
        """Adds the index entries that the records call for. This loop is most of the time."""
        add_leaf = self.tree.add
        signed_size = self._next_checkpoint()
        for seq, row in enumerate(page, self.tree.size + 1):
            found_seq, capture, _, _, _, kind, record, stored_hashes, salt, content = row
            if found_seq != seq:
                raise bad_event(seq, "is missing")
            if (hashes := add_leaf(record)) != stored_hashes:
                if hashes[:HASH_BYTES] != stored_hashes[:HASH_BYTES]:
                    raise bad_event(seq, "does not match the hash that it was recorded with")
                raise bad_event(seq, "holds tree hashes that the records up to it do not give")
            try:
                fields: dict[str, Any] = orjson.loads(record)
                copied, recorded_at = _copied(fields), fields["recorded_at"]
                went_back, self.recorded_at = recorded_at < self.recorded_at, recorded_at
                if "index_keys" in fields or "subject_digests" in fields:
                    keys.update((key, seq) for key in rows.lookup_keys(fields))
                if "agenda" in fields:
                    self._move(fields["stream"], rows.listed(fields["agenda"], seq))
            except (ValueError, LookupError, TypeError):
                raise bad_event(seq, "is not a record of format 1") from None
            if copied != row[:6]:
                name = next(name for name in _COPIED_COLUMNS if fields[name] != getattr(row, name))
                raise bad_event(seq, f"has another {name} in its column than in its record")
            if went_back:
                raise bad_event(seq, "was recorded before the event ahead of it")
            if content is not None and salt is not None:
                is_same = fields.get("content_digest") == content_digest(salt, content)
                if not is_same or fields.get("content_size") != len(content):
                    raise bad_event(seq, "has other content than it was recorded with")
            elif "content_digest" in fields:
                self._check_erased(seq)
            if kind == _ERASURE and capture == "enforced":
                self._check_gone(seq)
            if seq == signed_size:
                self._meet_checkpoints()
                signed_size = self._next_checkpoint()

    def _move(self, stream: str, place: tuple[str, int] | None) -> None:
        self.moves.pop(stream, None)
        # A stream that leaves may have joined its list before this walk began.
        if place or self._is_partial:
            self.moves[stream] = place

    def _next_checkpoint(self) -> int | None:
        return self._ahead[-1].size if self._ahead else None

    def _check_erased(self, seq: int) -> None:
        # Read again on a miss, since an erasure may have come while we were walking.
        if self._erasures is None or seq not in self._erasures:
            self._erasures = Erased(self._log)
        if seq not in self._erasures:
            raise bad_event(seq, "has lost its content, and no erasure accounts for that")
        self.erased += 1

    def _check_gone(self, request_seq: int) -> None:
        request = cast("events.ErasureRequested", self._log.record(request_seq).event)
        for first, last in request.ranges:
            for page in self._recorder.pages(first - 1, min(last, request_seq - 1)):
                for row in (row for row in page if row.content is not None):
                    raise bad_event(
                        row.seq, f"has its content back, which event {request_seq} erased"
                    )

    def _meet_checkpoints(self) -> None:
        vouched = self.signed
        while self._ahead and self._ahead[-1].size == self.tree.size:
            name, size, root = self._ahead.pop()
            if root != self.tree.root():
                raise VerificationFailed(
                    f"the first {size} events are not those that {name} signed: "
                    f"history was rewritten at or after event {vouched + 1}",
                    vouched + 1,
                )
            self.signed = size


def bad_event(seq: int, fault: str) -> VerificationFailed:
    return VerificationFailed(f"event {seq} {fault}", seq)
