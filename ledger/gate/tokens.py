"""`Ledger.tokens`: the bearer tokens that the server accepts."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256
from typing import get_args

from ledger.admission.vocabulary import SURFACES, current_name
from ledger.errors import BadInput, naming
from ledger.events import SignedOut, TokenCreated, TokenRevoked
from ledger.events.tokens import TOKENS, Role
from ledger.gate.controls import Names, listed
from ledger.gate.core import Gate, label, new_id
from ledger.governance.people import person, same_person
from ledger.times import parse_duration

_OUTSIDE = ("http_public_enqueue", "http_webhook", "http_callback_enqueue", "http_callback_wake")
_OWN_SURFACES = {
    "writer": _OUTSIDE,
    "approver": ("http_control_prompt",),
    "auditor": (),
    "admin": (*_OUTSIDE, "http_control_prompt"),
}


@dataclass(frozen=True)
class Token:
    """What a token lets its bearer do. The token itself is not kept."""

    token_id: str
    name: str
    role: Role
    surfaces: tuple[str, ...]
    expires_at: datetime | None

    def may(self, *roles: Role) -> bool:
        return self.role == "admin" or self.role in roles


class Tokens:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._known: tuple[int, Mapping[str, Token]] = (0, {})
        # Turning a bearer away records no event, so the log cannot keep the clock from going back.
        self._expired: set[str] = set()

    def create(
        self,
        name: str,
        *,
        role: Role,
        who: str | None = None,
        surfaces: Names = (),
        lifetime: timedelta | str | None = None,
    ) -> str:
        """Returns the token, which cannot be had again. `name` is who its bearer is."""
        gate, name = self._gate, label(person(name), "name", 200)
        if role not in get_args(Role):
            raise BadInput(f"role: should be {', '.join(get_args(Role))}, not {role!r:.40}")
        ways = [current_name(one) for one in listed(surfaces)]
        for way in (way for way in ways if way not in SURFACES):
            raise BadInput(f"surface: should be {', '.join(SURFACES)}, not {way!r:.40}")
        if ways and role == "auditor":
            raise BadInput("surface: an auditor only reads")
        with naming("lifetime"):
            span = None if lifetime is None else parse_duration(lifetime)
        secret = f"ldg_{secrets.token_urlsafe(32)}"
        fields = {"token_id": new_id("token"), "name": name, "role": role, "surfaces": ways or None}
        fields |= gate.account() if who is None else gate.person(who)
        with gate.log.transaction():
            now = gate.log.now_in_transaction()
            own = {"sha256": _digest(secret), "expires_at": span and now + span}
            gate.log.append(gate.event(TokenCreated, now, **fields, **own))
        return secret

    def revoke(
        self, which: str, *, who: str | None = None, reason: str | None = None
    ) -> list[Token]:
        """Every token with that name or id, or that very token. It holds from the next request."""
        gate = self._gate
        by = gate.account() if who is None else gate.person(who)
        with gate.log.transaction():
            ended = [
                token
                for digest, token in self._live().items()
                if which == token.token_id
                or digest == _digest(which)
                or same_person(which, token.name)
            ]
            if not ended:
                raise BadInput("no token has that name or id; `ledger token list` shows them")
            now = gate.log.now_in_transaction()
            gate.log.append(
                *(
                    gate.event(TokenRevoked, now, token_id=t.token_id, reason=reason, **by)
                    for t in ended
                )
            )
        return ended

    def active(self) -> list[Token]:
        return [token for token in self._live().values() if not self._has_expired(token)]

    def _bearer(self, secret: str) -> Token | None:
        """What a token is good for now. Exact inside a transaction."""
        token = self._live().get(_digest(secret))
        return None if token is None or self._has_expired(token) else token

    def _holds(self, token: Token) -> bool:
        return token in self._live().values() and not self._has_expired(token)

    def _remembered(self, secret: str) -> Token | None:
        """As of the last look at the log, so it may have ended since."""
        return self._known[1].get(_digest(secret))

    def _sign_out(self, token: Token, session: str) -> None:
        gate = self._gate
        fields = {"id": f"signed-out/{session}", "token_id": token.token_id}
        with gate.log.transaction():
            if not self._is_signed_out(session):
                now = gate.log.now_in_transaction()
                gate.log.append(gate.event(SignedOut, now, **fields, **gate.person(token.name)))

    def _is_signed_out(self, session: str) -> bool:
        return self._gate.log.find("enforced", f"signed-out/{session}") is not None

    def _has_expired(self, token: Token) -> bool:
        if token.expires_at is not None and token.expires_at <= self._gate.log.now():
            self._expired.add(token.token_id)
        return token.token_id in self._expired

    def _live(self) -> Mapping[str, Token]:
        """By digest. One read tells whether anything has changed."""
        log, (version, live) = self._gate.log, self._known
        for row in log.recorder.select_events(f"enforced/{TOKENS}", gt=version):
            version, event = row.originator_version, log.mapper.to_domain_event(row).event
            if isinstance(event, TokenCreated):
                surfaces = (*_OWN_SURFACES[event.role], *(event.surfaces or ()))
                made = Token(event.token_id, event.name, event.role, surfaces, event.expires_at)
                live = {**live, event.sha256: made}
            elif isinstance(event, TokenRevoked):
                live = {key: one for key, one in live.items() if one.token_id != event.token_id}
        # What our own transaction has written may yet be rolled back.
        if not log.recorder.uncommitted():
            self._known = version, live
        return live


def _digest(secret: str) -> str:
    return sha256(secret.strip().encode(errors="replace")).hexdigest()
