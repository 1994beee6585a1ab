"""A request as one person sees it: what it does, where it stands, and what they can do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from typing import Any

from ledger.classifier import calls as classifier
from ledger.errors import NotFound, Refusal
from ledger.events import CallDecided
from ledger.events.messages import OUTSIDE_AUTHORITIES
from ledger.gate.calls.answers import Answer, Asked, obstacle_to_start, refusal_of_grant
from ledger.gate.calls.standing import is_covered
from ledger.gate.gate import Gate, require_id
from ledger.gate.tokens import Token
from ledger.rules.calls import standing
from ledger.rules.calls.identity import same_person
from ledger.rules.calls.state import Call
from ledger_app.web.console.arguments import holds_command
from ledger_app.web.console.gist import Gist, gists
from ledger_app.web.console.marks import Context
from projections.api import Listed
from queries.attribution.edits import PATH


@dataclass(frozen=True)
class Card:
    id: str
    call: Call
    status: str | None
    standing: str | None
    gist: Gist
    answers: tuple[Answer, ...]
    mine: Answer | None
    refusal: Refusal | None
    """Why this person cannot grant it, while it is pending."""
    obstacle: Refusal | None
    """Why it could not start with a grant, while it is open."""
    is_covered: bool

    @property
    def is_revocable(self) -> bool:
        return self.status in ("pending", "granted") or self.standing == "active"

    @property
    def is_outside(self) -> bool:
        decided = self.call.decided
        return decided.cause_authority in OUTSIDE_AUTHORITIES or bool(decided.steered_by)

    @property
    def activities(self) -> dict[str, Sequence[str]]:
        return activities_of(self.call.decided)

    @property
    def context(self) -> Context:
        decided = self.call.decided
        return "command" if holds_command(decided.args, decided.tool) else "code"


def activities_of(decided: CallDecided) -> dict[str, Sequence[str]]:
    """Each with its targets. First comes the one that the policy held it for, and last, reading."""
    names = sorted(
        decided.activities or ("",),
        key=lambda name: (decided.rule != f"activity-{name}", name == "file.read"),
    )
    targets = decided.activity_targets or {names[0]: decided.resources or ()}
    return {name: list(dict.fromkeys(targets.get(name, ()))) for name in names}


def activities_with_reads(decided: CallDecided) -> dict[str, Sequence[str]]:
    """A decision does not say which of its resources are read, so that is worked out again."""
    activities = activities_of(decided)
    if activities.get("file.read") == []:
        workdir = decided.real_workdir or decided.workdir
        found = classifier.activities_of(decided.tool, decided.args, workdir)
        read = {one.target for one in found if one.name == "file.read"}
        activities["file.read"] = [one for one in decided.resources or () if one in read]
    return activities


def _beyond_targets(decided: CallDecided) -> Any:
    """Its arguments, less a path that the card names already."""
    if not isinstance(decided.args, dict):
        return decided.args
    named = [one for targets in activities_of(decided).values() for one in targets[:1]]
    named += [one.removeprefix(f"{decided.workdir}/") for one in named]
    return {name: one for name, one in decided.args.items() if not (name in PATH and one in named)}


def cards(gate: Gate, token: Token, approval_ids: Iterable[str]) -> list[Card]:
    found, now = [Asked.read(gate, one) for one in approval_ids], gate.log.now()

    def card(asked: Asked, gist: Gist) -> Card:
        call, status = asked.call, asked.call.status(now)
        is_asked = status == "pending" and token.may("approver")
        return Card(
            call.decided.call_id,
            call,
            status,
            standing.status(call, now),
            gist,
            asked.answers,
            next(reversed(asked.by(token.name)), None),
            refusal_of_grant(gate, call, token.name, now) if is_asked else None,
            obstacle_to_start(gate, call, now) if status in ("pending", "granted") else None,
            status == "pending" and is_covered(gate, call, now),
        )

    return list(map(card, found, gists([_beyond_targets(one.call.decided) for one in found])))


def card_of(gate: Gate, token: Token, approval_id: str) -> Card:
    """For an id from an address. A call that asked for no approval is not for approvers to read."""
    [card] = cards(gate, token, [require_id(approval_id, "id")])
    if card.status is None:
        raise NotFound(f"no approval {approval_id!r:.80} was requested from this ledger")
    return card


@lru_cache(4096)
def is_among(who: str, names: str) -> bool:
    return any(same_person(who, name) for name in names.splitlines())


def unanswered(requests: Iterable[Listed], who: str) -> list[Listed]:
    pending = (one for one in requests if one.status == "pending")
    return [one for one in pending if not is_among(who, one.answered_by)]


def state_of(*shown: object) -> str:
    """It changes with what a page shows, so that an open page is sent again only then."""
    return sha256(repr(shown).encode()).hexdigest()[:16]
