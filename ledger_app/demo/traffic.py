"""What the shop's own runtime observed: decisions, approvals and receipts, with their spans."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

from ledger_app.demo.otlp import export, span
from ledger_app.demo.repository import Commit, head_at

Fields = dict[str, Any]

# How a call goes: its events after the decision, and how often in a hundred.
_FATES = {
    "allowed": (("call.started", "call.finished"), 78),
    "used": (("approval.granted", "call.started", "call.finished"), 12),
    "rejected": (("approval.rejected",), 3),
    "revoked": (("approval.granted", "approval.revoked"), 1),
    "expired": (("approval.granted",), 1),
    "pending": ((), 1),
    "denied": ((), 4),
}
_EVERYDAY = (
    ("get_order", "read", "low", "allow"),
    ("search_catalogue", "read", "low", "allow"),
    ("update_ticket", "write", "medium", "audit"),
)
_CALLS_IN_A_SESSION = 6
_SPAN = timedelta(days=12)


class Traffic:
    def __init__(self, chance: Random, start: datetime, commits: list[Commit], wanted: int) -> None:
        self.wanted = wanted
        self.made = 0
        self._chance = chance
        self._start = start + timedelta(days=1)
        self._commits = commits
        self._session: Fields = {}

    def calls(self) -> Iterator[tuple[list[Fields], list[Fields]]]:
        """Each call's events and trace exports: every fate once, then `wanted` events in all."""
        names, weights = list(_FATES), [weight for _, weight in _FATES.values()]
        number = 0
        while number < len(names) or self.made < self.wanted:
            fate = names[number] if number < len(names) else self._chance.choices(names, weights)[0]
            if number >= len(names) and self.made + 1 + len(_FATES[fate][0]) > self.wanted:
                fate = "denied"
            events, spans = self._call(number, fate)
            self.made += len(events)
            number += 1
            yield events, spans

    def _call(self, number: int, fate: str) -> tuple[list[Fields], list[Fields]]:
        at = self._start + _SPAN * (self.made / max(self.wanted, 20))
        at = at.replace(microsecond=0)
        if number % _CALLS_IN_A_SESSION == 0:
            self._session = {
                "actor": self._chance.choice(("support-agent", "returns-agent")),
                "on_behalf_of": f"clerk-{self._chance.randint(1, 4)}",
                "session_id": f"shift-{number // _CALLS_IN_A_SESSION + 1:06}",
                "trace_id": self._chance.randbytes(16).hex(),
            }
        call = self._session | {
            "call_id": f"call-{number + 1:07}",
            "span_id": self._chance.randbytes(8).hex(),
            "git_commit": head_at(self._commits, at),
        }
        decision = self._decision(fate, call["git_commit"])
        events, spans = [{"type": "call.decided", "occurred_at": at, **call, **decision}], []
        for kind in _FATES[fate][0]:
            took = self._chance.randint(20, 300) if kind.startswith("approval.") else 1
            at += timedelta(seconds=took)
            own = self._own_fields(kind, at, decision["args"])
            events.append({"type": kind, "occurred_at": at, **call, **own})
            if kind == "call.finished":
                failure = own["result"] if own["outcome"] == "error" else None
                began, name = events[-2]["occurred_at"], f"POST /{decision['tool']}"
                one = span(call["trace_id"], call["span_id"], name, began, took, {}, failure)
                spans.append(export("shop-api", [one]))
        return events, spans

    def _decision(self, fate: str, head: str) -> Fields:
        args: Fields = {"order": self._chance.randint(1000, 9999)}
        cited: Fields = {}
        if fate == "allowed":
            tool, effect, risk, action = self._chance.choice(_EVERYDAY)
        elif fate == "denied":
            tool, effect, risk, action = "delete_customer", "write", "critical", "deny"
        else:
            tool, effect, risk, action = "issue_refund", "external_send", "high", "require_approval"
            args["amount"] = self._chance.randint(101, 900)
            cited["evidence_refs"] = [{"path": "rules/refunds.yaml", "git_commit": head}]
        rule = "hard-deny-tool" if action == "deny" else f"risk-{risk}"
        labels = {"action": action, "rule": rule, "effect": effect, "risk_level": risk}
        return {"tool": tool, "args": args, **labels, **cited}

    def _own_fields(self, kind: str, at: datetime, args: Fields) -> Fields:
        if kind == "call.started":
            return {"args": args}
        if kind == "call.finished":
            if self._chance.random() < 0.04:
                return {"outcome": "error", "result": "the shop's API answered 503"}
            return {"outcome": "ok", "result": {"order": args["order"], "done": True}}
        approver = {"actor": f"supervisor-{self._chance.randint(1, 2)}", "on_behalf_of": None}
        if kind == "approval.granted":
            return approver | {"args": args, "expires_at": at + timedelta(hours=1)}
        return approver | {"reason": "The parcel was delivered"}
