"""Between events and their stored bytes, by stable names from a closed registry."""

import hmac
from collections.abc import Callable
from functools import lru_cache
from os import urandom
from typing import Any

import orjson
from eventsourcing.persistence import Mapper, StoredEvent

from ledger import events
from ledger.errors import BadInput, StoreUnavailable
from ledger.events.versions import NEWEST
from ledger.log import rows
from ledger.log.rows import Entry, StoredRecord
from ledger.util import json_write
from ledger.util.times import as_utc

# Above the limit on a line, since escapes can grow on the way to the stored form.
CONTENT_BYTES_MAX = 256 * 2**20
RECORD_BYTES_MAX = 8 * 2**20

_Names = list[str]


class RecordMapper(Mapper[str]):
    """An event has no position until the recorder gives it one, so reading yields a `Record`."""

    def __init__(self, subject_key: Callable[[], bytes]) -> None:
        self._subject_key = subject_key

    def subject_digest(self, tag: str) -> str:
        return hmac.digest(self._subject_key(), tag.encode(), "sha256").hex()

    def to_stored_event(self, domain_event: "events.Event") -> Entry:  # type: ignore[override]
        given, stream = domain_event.__dict__, domain_event.stream
        topic, envelope, data, in_content = _layout(
            type(domain_event), frozenset(domain_event.__pydantic_fields_set__)
        )
        version = domain_event.stored_version()
        fields: dict[str, Any] = {"type": topic, "version": version, "stream": stream}
        for name in envelope:
            if (value := given[name]) is not None:
                fields[name] = value
        salt = content = None
        if held := _present(given, in_content):
            salt, content = urandom(rows.SALT_BYTES), json_write.encode(held)
            fields["content_digest"] = rows.content_digest(salt, content)
            fields["content_size"] = len(content)
            if len(content) > CONTENT_BYTES_MAX:
                raise _too_large("the content", CONTENT_BYTES_MAX)
        if subjects := given["subjects"]:
            fields["subject_digests"] = sorted(set(map(self.subject_digest, subjects)))
        if index_keys := domain_event.index_keys():
            fields["index_keys"] = index_keys
        # A reported event waits nowhere, so none can be claimed.
        queue_position = domain_event.queue_position() if given["capture"] == "enforced" else None
        if queue_position is not None:
            fields["agenda"] = queue_position
        # Last, so that a reader can cut it out as text.
        fields["data"] = _present(given, data)
        state = json_write.dumped(fields, orjson.OPT_UTC_Z)
        if len(state) > RECORD_BYTES_MAX:
            raise _too_large("the record", RECORD_BYTES_MAX)
        keys = rows.lookup_keys(fields) if subjects or index_keys else ()
        capture, id_ = given["capture"], given["id"]
        return Entry(stream, topic, state, capture, id_, salt, content, keys, queue_position)

    def to_domain_event(self, stored_event: StoredEvent) -> "events.Record":  # type: ignore[override]
        assert isinstance(stored_event, StoredRecord)
        seq = stored_event.id
        fields = rows.record_fields(seq, stored_event.state)
        try:
            require_known(seq, fields["type"], fields["version"])
            kind = events.type_named(fields["type"])
            given = {name: fields.get(name) for name in events.ENVELOPE_FIELDS}
            given |= fields["data"] | rows.content_fields(seq, stored_event.content)
            for version in range(fields["version"], kind.version):
                given = kind.upcast(given, version)
            event = kind.model_validate(given)
            return events.Record(
                seq, fields["stream_version"], as_utc(fields["recorded_at"]), event
            )
        except (BadInput, KeyError, TypeError, ValueError):
            raise rows.damaged(seq) from None


def require_known(seq: int, name: str, version: int) -> None:
    """Replay stops at an event that it does not know: skipping one could hide a revocation."""
    if name not in NEWEST or version > NEWEST[name]:
        raise StoreUnavailable(
            f"event {seq} is a {name!r:.80} of version {version}, which this release does not "
            "know. Run `ledger verify`; if that passes, upgrade"
        )


@lru_cache(1024)
def _layout(
    kind: "type[events.Event]", named: frozenset[str]
) -> tuple[str, _Names, _Names, _Names]:
    """The type's name, and the fields of its envelope, data and content that can have a value.

    A type has up to seventy fields, and an event names about ten.
    """
    possible = named | {name for name, one in kind.model_fields.items() if one.default is not None}
    stored = kind.data_fields + events.ACCOUNT_FIELDS
    envelope, data, content = (
        [name for name in names if name in possible]
        for names in (events.ENVELOPE_FIELDS, stored, kind.content_fields)
    )
    return kind.type, envelope, data, content


def _present(given: dict[str, Any], names: _Names) -> dict[str, Any]:
    # A comprehension takes twice as long over so few.
    present = {}
    for name in names:
        if (value := given[name]) is not None:
            present[name] = value
    return present


def _too_large(what: str, limit: int) -> BadInput:
    return BadInput(f"{what} is larger than the limit of {limit // 2**20} MiB")
