"""Keeping erased content out of events that an import finds only after the erasure.

A newer release finds more in the same log, and a transcript repeats what a hook recorded.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from ledger import events
from ledger.events import Record, streams
from ledger.events.calls import native_key
from ledger.log.application import Log
from ledger.log.erased import merged, purge_owed
from ledger.log.recorder import Appended
from ledger.log.rows import Entry, record_fields
from ledger.release import NAME, VERSION
from ledger.rules.leftovers import id_scope
from ledger.util.times import as_utc


class _Erasure(NamedTuple):
    request: "events.ErasureRequested"
    until: datetime
    """It covers what happened before this."""

    def took(self, seq: int) -> bool:
        ranges = self.request.ranges
        at = bisect_right(ranges, seq, key=lambda one: one[0])
        return at > 0 and seq <= ranges[at - 1][1]


def append_unless_erased(log: Log, entries: Sequence[Entry]) -> list[Appended]:
    """Append them all. Content that an erasure covers is never written, and is logged as erased."""
    with log.transaction():
        covered = _covered(log, entries)
        bare = [
            one._replace(salt=None, content=None) if n in covered else one
            for n, one in enumerate(entries)
        ]
        results = log.recorder.append(bare, keep_first=True)
        if seqs := [results[n].seq for n in covered if results[n].new]:
            _account_for(log, seqs, sorted(set(covered.values())))
    # With no content, a repeat within the batch cannot be compared.
    return [one._replace(differs=()) if n in covered else one for n, one in enumerate(results)]


def _covered(log: Log, entries: Sequence[Entry]) -> dict[int, str]:
    """For the position of each new entry that an erasure covers, that erasure's id."""
    if not (erasures := list(_erasures(log.replay(streams.ERASURES(), list) or []))):
        return {}
    from ledger.gate.erasure.scope import reaches_held  # It loads the whole gate.

    held = reaches_held(log).values()
    fields = [record_fields(0, one.state) for one in entries]
    seqs = [seq for seq, _ in log.recorder.existing(entries)]
    by_session = _by_session(erasures, fields, seqs)
    by_stream: dict[str, list[_Erasure]] = {}

    def of_stream(stream: str) -> list[_Erasure]:
        if stream not in by_stream:
            gone = [one.id for one in log.recorder.select_events(stream) if one.content is None]
            by_stream[stream] = [one for one in erasures if any(map(one.took, gone))]
        return by_stream[stream]

    covered = {}
    for n, (entry, record) in enumerate(zip(entries, fields, strict=True)):
        if seqs[n] or not entry.content or any(h.is_empty or h.touches(record) for h in held):
            continue
        own = of_stream(entry.originator_id)
        if parent := record["data"].get("parent_call_id"):
            # In place, so that the call's receipt is covered too.
            own += of_stream(f"{entry.capture}/{streams.CALL.about(parent)}")
        for stream in _hooked(log, record):
            own += of_stream(stream)
        if any(hold.search.is_in(entry.content) for hold in held):
            continue
        when = record.get("occurred_at")
        for one in (*by_session.get(record.get("session_id"), ()), *own):
            if when is None or as_utc(when) < one.until:
                covered[n] = one.request.id
                break
    return covered


def _hooked(log: Log, record: dict[str, Any]) -> Iterator[str]:
    """The streams in which a hook recorded the same call."""
    if native_id := record["data"].get("native_id"):
        scope = id_scope(native_id, record.get("session_id"))
        for capture in ("enforced", "observed") if scope is not None else ():
            for row in map(log.recorder.row, log.lookup(native_key(native_id), capture=capture)):
                session = record_fields(row.seq, row.record).get("session_id")
                if id_scope(native_id, session) == scope:
                    yield row.stream


def _erasures(records: list[Record]) -> Iterator[_Erasure]:
    for record in records:
        if isinstance(request := record.event, events.ErasureRequested):
            age = timedelta(seconds=request.older_than_seconds or 0)
            yield _Erasure(request, record.recorded_at - age)


def _by_session(
    erasures: list[_Erasure], fields: list[dict[str, Any]], seqs: list[int | None]
) -> dict[str | None, list[_Erasure]]:
    """Retention names no session. It covers those that it took from, and not a new log's."""
    known: dict[str, list[int]] = {}
    for record, seq in zip(fields, seqs, strict=True):
        if seq and "session_id" in record:
            known.setdefault(record["session_id"], []).append(seq)
    found: dict[str | None, list[_Erasure]] = {}
    for one in erasures:
        sessions = list(one.request.sessions or ())
        if one.request.basis == "retention":
            sessions += [name for name, own in known.items() if any(map(one.took, own))]
        for session in sessions:
            found.setdefault(session, []).append(one)
    return found


def _account_for(log: Log, seqs: list[int], causes: list[str]) -> None:
    from ledger.gate.gate import new_id

    by: dict[str, Any] = {
        "actor": "ledger",
        "actor_kind": "rule",
        "capture": "enforced",
        "producer": NAME,
        "producer_version": VERSION,
        "occurred_at": log.now(),
    }
    was_purged = purge_owed(log) is None
    [request] = log.append(
        events.ErasureRequested(
            **by,
            id=new_id("erasure"),
            caused_by=tuple(causes),
            basis="seq",
            ranges=tuple(merged((seq, seq) for seq in seqs)),
            erased=len(seqs),
            reason="An import found more of what an earlier erasure covers",
        )
    )
    # No copy of this content was made, but a purge also speaks for the requests before it.
    if was_purged:
        log.append(events.ErasurePurged(**by, id=new_id("purge"), through_seq=request.seq))
