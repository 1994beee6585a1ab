"""The gate for a host that only calls us before and after a tool, and knows it by its own id."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ledger.events import ApprovalGranted, CallDecided, CallRequested, CallStarted
from ledger.events.calls import CallEvent, native_key
from ledger.gate import proposing, receipts, starting
from ledger.gate.assessing import Assessment, under_lock
from ledger.gate.core import Gate, label, new_id
from ledger.gate.proposing import Decision
from ledger.gate.requests import CallRequest, Receipt

# Hosts reuse ids across sessions, and some within one.
_SAME_ID_MAX = 100


class Before(NamedTuple):
    decision: Decision
    # The call has not started: the host is to put its own prompt to the user.
    ask_user: bool


class HostedCalls:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    @property
    def os_user(self) -> str:
        return self._gate.machine.os_user

    def before(self, request: Mapping[str, Any], *, can_prompt: bool = False) -> Before:
        """`Calls.attempt`. With `can_prompt`, the policy may leave the approval to the host."""
        decided = starting.attempt(self._gate, CallRequest.read(request, {}), can_prompt)
        return Before(Decision.of(decided), decided.capture == "inferred")

    def observe(self, request: Mapping[str, Any]) -> None:
        """Record the call as hearsay, with what the policy would have decided if there is one."""
        gate, read = self._gate, CallRequest.read(request, {})
        found, context = proposing.survey(gate, read)

        def act(found: Assessment, now: datetime) -> None:
            asked: CallDecided | CallRequested
            if found.controls.activated:
                asked = proposing.decision_event(gate, read, found, context, now, "observed")
            else:
                names = ("tool", "args", "actor", "on_behalf_of", "parent_call_id")
                fields = {name: getattr(read, name) for name in names} | context
                fields |= {"call_id": new_id("call"), "workdir": found.subject.workdir}
                asked = gate.event(
                    CallRequested, now, **fields, capture="observed", actor_kind="agent"
                )
            fields = starting.of_call(asked) | context
            gate.log.append(asked, gate.event(CallStarted, now, **fields))

        under_lock(gate, found, act)

    def after(self, native_id: str, session_id: str | None, receipt: Mapping[str, Any]) -> bool:
        """Record the receipt of the latest call with that id. False if none is known."""
        gate, read = self._gate, Receipt.read(receipt, {})
        with gate.log.transaction():
            event = self._latest(label(native_id, "native_id", 512), session_id)
            if event is None:
                return False
            if isinstance(event, CallDecided):
                self._infer_approval(event)
            receipts.record_receipt(gate, event, read)
        return True

    def _latest(self, native_id: str, session_id: str | None) -> CallEvent | None:
        log, key = self._gate.log, native_key(native_id)
        seqs = [
            seq
            for capture in ("enforced", "observed", "inferred")
            for seq in log.recorder.lookup(f"{capture}/{key}", _SAME_ID_MAX)
        ]
        for seq in sorted(seqs, reverse=True):
            event = log.record(seq).event
            if isinstance(event, CallEvent) and event.session_id == (session_id or None):
                return event
        return None

    def _infer_approval(self, decided: CallDecided) -> None:
        """The host was told to ask, and the tool ran. Who said yes, and when, it does not tell."""
        gate, now = self._gate, self._gate.log.now_in_transaction()
        someone = starting.about_call(decided) | {"actor": "unknown", "actor_kind": "human"}
        gate.log.append(
            gate.event(ApprovalGranted, now, **someone, capture="inferred"),
            starting.started_event(gate, decided, now, {"native_id": decided.native_id}),
        )
