"""The gate for a host that only calls us before and after a tool, and knows it by its own id."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from ledger import values
from ledger.admission.envelope import Envelope, Ingress
from ledger.admission.vocabulary import Context, Surface
from ledger.events import ApprovalGranted, CallDecided, CallRequested, CallStarted, MessageAdmitted
from ledger.events.calls import CallEvent, native_key
from ledger.events.messages import admission_id, session_key
from ledger.gate import proposing, receipts, starting
from ledger.gate.assessing import Assessment, under_lock
from ledger.gate.core import Gate, label, new_id
from ledger.gate.messages import admission_fields
from ledger.gate.proposing import Decision
from ledger.gate.requests import CallRequest, Receipt

# Hosts reuse ids across sessions, and some within one.
_SAME_ID_MAX = 100
_CAPTURES = ("enforced", "inferred", "observed")
_WAYS_IN: dict[str, tuple[Surface, Context]] = {
    "operator": ("cli_prompt", "local_process"),
    "system": ("runtime_system", "runtime_owned"),
}
_RAN = ("ok", "error")
_NEVER_RAN = ("denied", "rejected")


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

    def told(self, prompt: Mapping[str, Any], *, observing: bool = False) -> None:
        """Admit what the host has already put before its agent, so it is not queued."""
        gate, (surface, context) = self._gate, _WAYS_IN[prompt["origin"]["kind"]]
        ingress = Ingress(surface=surface, context=context)
        fields = admission_fields(gate, *Envelope.read(prompt, ingress), ingress)
        fields |= {"capture": "observed" if observing else "enforced", "os_user": self.os_user}
        with gate.log.transaction():
            gate.log.append(gate.event(MessageAdmitted, gate.log.now_in_transaction(), **fields))

    def cause(self, session_id: str | None, turn_id: str | None, observing: bool) -> str | None:
        """The session's latest message, of this turn if the host names turns."""
        log, capture = self._gate.log, "observed" if observing else "enforced"
        key = f"{capture}/{session_key(session_id or '')}"
        for seq in log.recorder.lookup(key, _SAME_ID_MAX):
            event = log.record(seq).event
            if isinstance(event, MessageAdmitted) and turn_id in (None, event.turn_id):
                return event.message_id
        return None

    def before(self, request: Mapping[str, Any], *, can_prompt: bool = False) -> Before:
        """`Calls.attempt`. With `can_prompt`, the policy may leave the approval to the host."""
        decided = starting.attempt(self._gate, CallRequest.read(request, {}), can_prompt)
        return Before(Decision.of(decided), decided.capture == "inferred")

    def observe(self, request: Mapping[str, Any]) -> str:
        """Record the call as hearsay, with what the policy would have decided. Returns its id."""
        gate, read = self._gate, CallRequest.read(request, {})
        found, context = proposing.survey(gate, read, "observed")

        def act(found: Assessment, now: datetime) -> str:
            asked: CallDecided | CallRequested
            if found.controls.activated:
                asked = proposing.decision_event(gate, read, found, context, now, "observed")
            else:
                asked = self._requested(read, now, context | {"workdir": found.subject.workdir})
            gate.log.append(asked, self._started(asked, now, context))
            return asked.call_id

        return under_lock(gate, found, act)

    def after(
        self,
        native_id: str,
        session_id: str | None,
        receipt: Mapping[str, Any],
        *,
        args: Any = None,
        observing: bool = False,
    ) -> bool:
        """Record the receipt of the latest call with that id. False if none is known.

        `args` are those that the host says it ran. They are kept if they are not the decided ones.
        """
        read = Receipt.read(receipt, {})
        with self._gate.log.transaction():
            event = self._latest(label(native_id, "native_id", 512), session_id, observing)
            return self._record(event, read, args)

    def finish(self, call_id: str, receipt: Mapping[str, Any], *, args: Any = None) -> bool:
        """`after`, for a host that can remember our id."""
        log, read = self._gate.log, Receipt.read(receipt, {})
        places = [(capture, "started") for capture in _CAPTURES] + [("inferred", "decided")]
        with log.transaction():
            records = (log.find(capture, f"{call_id}/{step}") for capture, step in places)
            events = (record.event for record in records if record)
            event = next((event for event in events if isinstance(event, CallEvent)), None)
            return self._record(event, read, args)

    def overhear(self, request: Mapping[str, Any], receipt: Mapping[str, Any]) -> None:
        """Keep the result of a call that never came to the gate. It is too late to decide it."""
        gate, read, ended = self._gate, CallRequest.read(request, {}), Receipt.read(receipt, {})
        names = ("session_id", "trace_id", "span_id", "native_id")
        context = {name: getattr(read, name) for name in names}
        with gate.log.transaction():
            now = gate.log.now_in_transaction()
            asked = self._requested(read, now, context | {"workdir": read.workdir})
            gate.log.append(asked)
            if ended.outcome not in _NEVER_RAN:
                gate.log.append(self._started(asked, now, context))
            receipts.record_receipt(gate, asked, ended)

    def _requested(self, read: CallRequest, now: datetime, fields: dict[str, Any]) -> CallRequested:
        names = ("tool", "args", "actor", "on_behalf_of", "parent_call_id")
        ours = {"call_id": new_id("call"), "capture": "observed", "actor_kind": "agent"}
        given = {name: getattr(read, name) for name in names}
        given["caused_by"] = (admission_id(read.message_id),) if read.message_id else None
        given |= proposing.served_by(self._gate, read)
        return self._gate.event(CallRequested, now, **given, **ours, **fields)

    def _started(self, asked: CallEvent, now: datetime, context: dict[str, Any]) -> CallStarted:
        fields = starting.of_call(asked) | context
        return self._gate.event(CallStarted, now, **fields, id=f"{asked.call_id}/started")

    def _latest(self, native_id: str, session_id: str | None, observing: bool) -> CallEvent | None:
        log, key = self._gate.log, native_key(native_id)
        # An observer and a gate may both have recorded the call, and each finishes its own.
        ranked = [
            ((capture == "observed") == observing, seq)
            for capture in _CAPTURES
            for seq in log.recorder.lookup(f"{capture}/{key}", _SAME_ID_MAX)
        ]
        for _, seq in sorted(ranked, reverse=True):
            event = log.record(seq).event
            if isinstance(event, CallEvent) and event.session_id == (session_id or None):
                return event
        return None

    def _record(self, event: CallEvent | None, receipt: Receipt, args: Any) -> bool:
        if event is None:
            return False
        # A call that was refused or cancelled may never have got a yes.
        if isinstance(event, CallDecided) and receipt.outcome in _RAN:
            self._infer_approval(event)
        if self._rewritten(event, args):
            receipt = receipt.model_copy(update={"host": {"args_as_run": args}})
        receipts.record_receipt(self._gate, event, receipt)
        return True

    def _rewritten(self, event: CallEvent, args: Any) -> bool:
        """Another hook of the host can change the arguments after we have decided."""
        record = self._gate.log.find(event.capture, f"{event.call_id}/decided")
        decided = record.event.args if record and isinstance(record.event, CallDecided) else None
        return args is not None and decided is not None and not values.same(decided, args)

    def _infer_approval(self, decided: CallDecided) -> None:
        """The host was told to ask, and the tool ran. Who said yes, and when, it does not tell."""
        gate, now = self._gate, self._gate.log.now_in_transaction()
        someone = starting.about_call(decided) | {"actor": "unknown", "actor_kind": "human"}
        gate.log.append(
            gate.event(ApprovalGranted, now, **someone, capture="inferred"),
            starting.started_event(gate, decided, now, {"native_id": decided.native_id}),
        )
