"""Format 1 as bytes: an entry on its way in, and the row that it becomes. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

import orjson
from eventsourcing.persistence import Notification, StoredEvent

from ledger import values
from ledger.errors import StoreDamaged
from ledger.log.merkle import Frontier

SALT_BYTES = 16

# Where and when the log took an event, and by what route: a retry may differ in these.
_NOT_AS_GIVEN = frozenset(
    {
        *("seq", "stream", "stream_version", "recorded_at", "version"),
        *("producer", "producer_version", "source_digest", "source_line"),
        *("content_digest", "content_size"),
    }
)


@dataclass(frozen=True)
class Entry(StoredEvent):
    """An event made ready outside the write lock. `state` is its record, less its position."""

    originator_id: str
    capture: str
    id: str
    salt: bytes | None
    content: bytes | None
    lookups: Sequence[str]


@dataclass(frozen=True)
class StoredRecord(Notification):
    """A row as `eventsourcing` passes it around. `id` is the seq, and `state` the leaf."""

    content: bytes | None


class Row(NamedTuple):
    """An event's columns, then its content's. `record` is the Merkle leaf."""

    seq: int
    capture: str
    id: str
    stream: str
    stream_version: int
    type: str
    record: bytes
    hashes: bytes
    salt: bytes | None
    content: bytes | None

    def stored(self) -> StoredRecord:
        return StoredRecord(
            self.stream, self.stream_version, self.type, self.record, self.seq, self.content
        )


@dataclass
class Tip:
    """What the next append needs to know about the end of the log."""

    frontier: Frontier
    hashes: bytes = b""
    recorded_at: str = ""


def place(entries: Sequence[Entry], tip: Tip, versions: dict[str, int], now: str) -> Iterator[Row]:
    """Give each entry the next position, moving `tip` and the streams' `versions` along."""
    tip.recorded_at = max(tip.recorded_at, now)
    opening = b'{"seq":%%d,"stream_version":%%d,"recorded_at":"%b",%%b' % tip.recorded_at.encode()
    for entry in entries:
        seq, stream = tip.frontier.size + 1, entry.originator_id
        versions[stream] = version = versions[stream] + 1
        record = opening % (seq, version, entry.state[1:])
        tip.hashes = hashes = tip.frontier.add(record)
        yield Row(
            *(seq, entry.capture, entry.id, stream, version, entry.topic),
            *(record, hashes, entry.salt, entry.content),
        )


def content_digest(salt: bytes, content: bytes) -> str:
    return sha256(salt + content).hexdigest()


def lookup_keys(fields: Mapping[str, Any]) -> Sequence[str]:
    """The keys under which a record is indexed. They follow from the leaf, for `verify`."""
    return [f"subject/{digest}" for digest in fields.get("subject_digests", ())]


def record_fields(seq: int, record: bytes) -> dict[str, Any]:
    try:
        fields = orjson.loads(record)
    except orjson.JSONDecodeError:
        fields = None
    if not isinstance(fields, dict) or not isinstance(fields.get("data"), dict):
        raise damaged(seq)
    return fields


def content_fields(seq: int, content: bytes | None) -> dict[str, Any]:
    try:
        fields = {} if content is None else values.decode(content)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise damaged(seq)
    return fields


def damaged(seq: int) -> StoreDamaged:
    return StoreDamaged(f"event {seq} is missing or cannot be read; run `ledger verify`")


def differences(retry: Entry, first: Entry | Row) -> tuple[str, ...]:
    """The fields, as the producer gave them, in which a retry differs from the first try."""
    seq, record = (first.seq, first.record) if isinstance(first, Row) else (0, first.state)
    old, new = record_fields(seq, record), record_fields(seq, retry.state)
    erased = first.content is None and "content_digest" in old
    old.update(old.pop("data"))
    new.update(new.pop("data"))
    if not erased and first.content != retry.content:
        old.update(content_fields(seq, first.content))
        new.update(content_fields(seq, retry.content))
    return tuple(
        name
        for name in old | new
        if name not in _NOT_AS_GIVEN and not values.same(old.get(name), new.get(name))
    )
