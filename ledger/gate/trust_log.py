"""The trust stream: keeping up with it, and adding to it."""

from typing import Any

from ledger import encoding
from ledger.errors import Refusal, Refused
from ledger.events import ArtifactBound, Event, FactsPublished, Record
from ledger.events.trust import TRUST_STREAM, StatementChange
from ledger.log.application import Log
from ledger.trust.documents import Json
from ledger.trust.state import TrustState, changed_statements, evolve

_STREAM = f"enforced/{TRUST_STREAM}"


class TrustLog:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._known: tuple[int, TrustState] = (0, TrustState())

    def state(self) -> TrustState:
        """Exact inside a transaction."""
        version, state = self._known
        for record in self.records(version):
            version, state = record.stream_version, evolve(state, record.event, record.seq)
        # What our own transaction has written may yet be rolled back.
        if not self._log.recorder.uncommitted():
            self._known = version, state
        return state

    def records(self, after_version: int = 0) -> list[Record]:
        rows = self._log.recorder.select_events(_STREAM, gt=after_version)
        return [self._log.mapper.to_domain_event(row) for row in rows]

    def append(self, event: Event) -> int:
        """Call it inside a transaction."""
        if isinstance(event, StatementChange):
            before = self.state()
            changed = changed_statements(before, evolve(before, event, 0))
            event = event.model_copy(update={"statements": changed or None})
        return self._log.append(event)[0].seq


def is_bound(state: TrustState, event: ArtifactBound) -> bool:
    bound, names = state.bindings.get(event.entry), ("package", "artifact_digest", "services")
    return all(getattr(bound, name, None) == getattr(event, name) for name in names)


def is_published(state: TrustState, projection: str, view: str, facts: list[Json]) -> bool:
    held = state.views.get((projection, view), [])
    return held is facts or encoding.same(held, facts)


def published_facts(record: Record | None) -> Any:
    is_publication = record is not None and isinstance(record.event, FactsPublished)
    return encoding.decode(record.event.facts.encode()) if is_publication else []  # type: ignore[union-attr]


def refused(step: str, refusal: Refusal) -> Refused:
    return Refused(f"cannot {step}: {refusal.message}", refusal.reason)
