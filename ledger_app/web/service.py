"""What the API and the console share: the open ledger, and acting in a token's name."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from functools import lru_cache
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from ledger import Ledger, LedgerError
from ledger.api import local_backend
from ledger.events.tokens import Role
from ledger.gate.gate import Gate
from ledger.gate.tokens import Token
from ledger.log.caching import Mark
from ledger.log.recorder import Appended
from ledger.log.rows import Entry
from ledger.remote.server.client_machine import ClientMachine
from ledger.remote.server.gate import RequestGate, Unprepared
from ledger_app.web.errors import NO_LONGER_GOOD, Unauthenticated, require_role
from ledger_app.web.sql_runner import QueryLimits
from ledger_app.web.write_queue import Committer, Unchecked

SIGNING_SECONDS = 5.0
# Whose token this request has, for the access log, even if its role is then refused.
BEARER: ContextVar[Token | None] = ContextVar("bearer", default=None)

_T = TypeVar("_T")
_logger = logging.getLogger("ledger.server")


class Service:
    def __init__(self, ledger: Ledger, query_limits: QueryLimits) -> None:
        self.query_limits = query_limits
        self.ledger = ledger
        self.backend = local_backend(ledger)
        self.log, self._bearers = self.backend.log, self.backend.bearers
        self._committer = Committer(self.log, self._bearers)
        self.unrecorded_reads: deque[str] = deque(maxlen=1000)
        self._gate_of = lru_cache(1024)(self._new_gate)

    async def authenticate(self, secret: str | None, *roles: Role) -> Token:
        """With no roles, any but a monitor's will do."""
        token = self.remembered_writer(secret) if secret and roles == ("writer",) else None
        if secret and not token:
            token = await run_in_threadpool(self._bearers.find, secret)
        if token is None:
            raise Unauthenticated("send a valid token, as `Authorization: Bearer TOKEN`")
        BEARER.set(token)
        require_role(token, roles)
        return token

    def remembered_writer(self, secret: str) -> Token | None:
        """A write's token is checked again under the lock, so memory will do for a first look."""
        token = self._bearers.remembered(secret)
        return token if token and token.may("writer") else None

    async def write(self, token: Token, command: Callable[[Gate], _T]) -> _T:
        """Run a command in the next group. It returns once that is durable."""
        result: _T = await self._committer.submit(token, lambda: command(self._gate_of(token)))
        return result

    async def decide(
        self, token: Token, command: Callable[[Gate], _T], machine: ClientMachine | None = None
    ) -> _T:
        """`write`, for a command that classifies a call. That part holds up no other client."""
        gate = RequestGate(self._gate_of(token), machine or ClientMachine())
        await self.run(token, lambda _: gate.prepare(command))
        while True:
            try:
                return await self.write(token, lambda _: command(gate))
            except Unprepared as unprepared:
                await run_in_threadpool(unprepared.work)

    def append(
        self, token: Token, entries: list[Entry] | Unchecked
    ) -> asyncio.Future[list[Appended]]:
        """`write`, for events that no rule has to decide on."""
        return self._committer.submit(token, entries)

    async def run(self, token: Token, command: Callable[[Gate], _T]) -> _T:
        """For a read, or a command that waits between transactions of its own."""
        return await run_in_threadpool(self._as, token, command)

    async def confirm(self, token: Token) -> None:
        """For an answer that comes from no command, and so from no look at the token."""
        await self.run(token, lambda _: None)

    async def keep_signing(self) -> None:
        signed, complaint = Mark(), None
        while self.backend.prover.can_sign():
            try:
                signed, complaint = await run_in_threadpool(self._sign, signed), None
            except LedgerError as error:
                if str(error) != complaint:
                    _logger.error("no checkpoint was signed: %s", complaint := str(error))
            await asyncio.sleep(SIGNING_SECONDS)
        _logger.warning("this machine has no signing key, so it signs no checkpoints")

    def close(self) -> None:
        self._committer.close()
        try:
            self.backend.prover.sign_if_able()
        except LedgerError as error:
            _logger.error("no last checkpoint was signed: %s", error)

    def _as(self, token: Token, command: Callable[[Gate], _T]) -> _T:
        # The token was good when the headers came, and the body may have come long after.
        if not self._bearers.is_good(token):
            raise Unauthenticated(NO_LONGER_GOOD)
        return command(self._gate_of(token))

    def _sign(self, signed: Mark) -> Mark:
        if (end := Mark.at(self.log, self.log.size())) != signed:
            self.ledger.checkpoint()
        return end

    def _new_gate(self, token: Token) -> Gate:
        return Gate(self.log, ClientMachine(), self.backend.gate.home, token, self._bearers.issued)
