"""The events that an export holds, read a page at a time from the log and not from a cache."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from ledger.log.application import Log
from ledger.log.erased import Erased
from ledger.log.rows import Row, content_digest, damaged, record_fields
from ledger.util.progress import Progress
from ledger.util.times import as_utc
from projections.derived import SECRETS
from queries.export_log import refuse_if_erased_since
from queries.masking import Masking

ContentState = Literal["none", "present", "masked", "withheld", "erased"]


class Exported(NamedTuple):
    record: dict[str, Any]
    occurred_at: datetime | None
    recorded_at: datetime
    content_state: ContentState
    salt: bytes | None
    # As stored. Reading it and writing it again could round a large integer.
    content: bytes | None


@dataclass(frozen=True)
class Selection:
    start: datetime | None
    end: datetime | None
    types: Collection[str]
    with_content: bool
    mask_secrets: bool = False

    def covers(self, at: datetime | None) -> bool:
        """An unknown time is in every period, so that nothing hides."""
        return at is None or not ((self.start and at < self.start) or (self.end and at >= self.end))


class Reading:
    """The log as it stood when this was made."""

    def __init__(self, log: Log, selection: Selection) -> None:
        self._log, self._selection = log, selection
        self.cutoff_seq = log.size()
        self._erased = Erased(log)
        self._masking = Masking() if selection.mask_secrets else None
        self.events = self.undated = self.erased = self.masked = 0
        self.secrets: set[str] = set()
        """The fingerprints of those in the content that was read."""

    def read(self, progress: Progress) -> Iterator[Exported]:
        seq, types = 0, self._selection.types
        # Pages of every type, since only then does a missing event show.
        for page in self._log.recorder.pages(0, self.cutoff_seq):
            disclosed = []
            for row in page:
                if row.seq != (seq := seq + 1):
                    raise damaged(seq)
                if (not types or row.type in types) and (one := self._selected(row)):
                    self.events += 1
                    self.undated += one.occurred_at is None
                    self.erased += one.content_state == "erased"
                    self.masked += one.content_state == "masked"
                    disclosed += [row._replace(content=one.content)] if one.content else []
                    yield one
            found = SECRETS.rows(disclosed)
            self.secrets.update(one["fingerprint"] for one in found if one["in_clear"])
            progress("Exporting", seq, self.cutoff_seq)
        if seq < self.cutoff_seq:
            raise damaged(seq + 1)

    def _selected(self, row: Row) -> Exported | None:
        record = record_fields(row.seq, row.record)
        occurred_at = as_utc(record["occurred_at"]) if "occurred_at" in record else None
        if not self._selection.covers(occurred_at):
            return None
        state = self._content_state(row, record.get("content_digest"))
        held = (row.salt, row.content) if state == "present" else (None, None)
        if self._masking and held[1] and (masked := self._masking.of(held[1])) != held[1]:
            state, held = "masked", (None, masked)
        return Exported(record, occurred_at, as_utc(record["recorded_at"]), state, *held)

    def _content_state(self, row: Row, digest: str | None) -> ContentState:
        if digest is None:
            return "none"
        if row.seq in self._erased:
            return "erased"
        if not self._selection.with_content:
            return "withheld"
        if content_digest(row.salt or b"", row.content or b"") != digest:
            refuse_if_erased_since(self._log, self.cutoff_seq)
            raise damaged(row.seq)
        return "present"
