"""Telling a retry from another event under the same id."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ledger.errors import Conflict
from ledger.log.redaction import comparable
from ledger.log.rows import Entry, Row, content_fields, record_fields
from ledger.util import json_write

# Where and when the log took an event, and by what route: a retry may differ in these.
_NOT_AS_GIVEN = frozenset(
    {
        *("seq", "stream", "stream_version", "recorded_at", "version"),
        *("producer", "producer_version", "source_digest", "source_line", "via"),
        *("content_digest", "content_size", "index_keys", "agenda", "masked"),
    }
)


def differences(retry: Entry, first: Entry | Row) -> tuple[str, ...]:
    """The fields, as the producer gave them, in which a retry differs from the first try."""
    seq, record = (first.seq, first.record) if isinstance(first, Row) else (0, first.state)
    old, new = record_fields(seq, record), record_fields(seq, retry.state)
    erased = first.content is None and "content_digest" in old
    old.update(old.pop("data"))
    new.update(new.pop("data"))
    if not erased and first.content != retry.content:
        was, now = comparable(first.content, retry.content)
        old.update(content_fields(seq, was))
        new.update(content_fields(seq, now))
    return tuple(
        name
        for name in old | new
        if name not in _NOT_AS_GIVEN and not json_write.same(old.get(name), new.get(name))
    )


@contextmanager
def naming_conflicts(place: str, lines: Sequence[int]) -> Iterator[None]:
    """`place` is what an error calls an entry, before its number: "events.jsonl, line"."""
    try:
        yield
    except Conflict as error:
        raise Conflict(f"{place} {lines[error.index]}: {error}") from None


def describe_conflict(retry: Entry, first: Entry | Row, fields: Sequence[str]) -> str:
    where = f"is already event {first.seq}" if isinstance(first, Row) else "is given twice"
    return f"the id {retry.id!r:.200} {where}, and differs in {', '.join(fields)}"
