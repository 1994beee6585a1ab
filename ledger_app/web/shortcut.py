"""The commonest request, one event from a known writer, without the framework.

A task, routing and request objects cost several times what checking the event does. So the
connection submits the event, and writes a plain success itself. Any other request, and any that is
at fault, goes on to `routes.events.append`, which says what is wrong.
"""

from asyncio import Future
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

from fastapi import Request, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ledger.errors import BadInput, Conflict, LedgerError, StoreUnavailable
from ledger.gate.tokens import Token
from ledger.importers.native.schema import observed_event
from ledger.rules.tokens import stamp
from ledger.util import json_read
from ledger_app.web import access
from ledger_app.web.http import SMALL_BYTES
from ledger_app.web.routes import events
from ledger_app.web.service import BEARER, Service
from ledger_app.web.write_queue import Unchecked

_ROUTE = Route("/v1/events", events.append)
_EXPLAINED_BY_ROUTE = (BadInput, Conflict, UnicodeDecodeError)
_REPORT = b'{"new": %d, "already_recorded": %d, "assumed_utc": %d, "last_seq": %d, "ok": true}'


class _Submitted:
    def __init__(self, service: Service, token: Token, line: bytes) -> None:
        self.token, self._mapper, self._line = token, service.log.mapper, line
        self.appended = service.append(token, Unchecked(self._parse))

    def report(self) -> bytes:
        [(seq, is_new, _)] = self.appended.result()
        return _REPORT % (is_new, not is_new, self._assumed_utc, seq)

    def _parse(self) -> Unchecked:
        return Unchecked(partial(self._validate, json_read.parse(self._line.decode())))

    def _validate(self, given: object) -> Unchecked:
        event, self._assumed_utc = observed_event(given, stamp(self.token))
        return Unchecked(lambda: [self._mapper.to_stored_event(event)])


class Shortcut:
    """What a connection asks, in this order."""

    def __init__(self, service: Service, count: access.Count) -> None:
        self._service, self._count = service, count

    def writer_of(self, scope: Mapping[str, Any]) -> Token | None:
        """None unless the request may be for the shortcut, and its body is small."""
        if scope["path"] != _ROUTE.path or scope["method"] != "POST" or scope["query_string"]:
            return None
        # Of a repeated header, the framework takes the first.
        headers = dict(reversed(scope["headers"]))
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        length = headers.get(b"content-length", b"")
        is_small = len(length) < 8 and length.isdigit() and int(length) <= SMALL_BYTES
        if scheme != b"Bearer" or not is_small or b"content-encoding" in headers:
            return None
        return self._service.remembered_writer(secret.decode("latin-1"))

    def submit(self, scope: Scope, token: Token, body: bytes) -> Future[Any] | None:
        """With None, it is left to the route."""
        line = body.rstrip(b"\n")
        if line.startswith(b"{") and b"\n" not in line:
            with suppress(StoreUnavailable):
                scope["began"] = perf_counter()
                scope["submitted"] = submitted = _Submitted(self._service, token, line)
                return submitted.appended
        return None

    def report(self, scope: Scope) -> bytes | None:
        """The body of a 200, which is then counted as sent. With None, the application answers."""
        submitted: _Submitted = scope["submitted"]
        if submitted.appended.exception() or access.needs_middleware(scope):
            return None
        scope["route"] = _ROUTE
        BEARER.set(submitted.token)
        access.note(self._count, scope, 200, perf_counter() - scope["began"])
        return submitted.report()


class AnsweringSubmitted:
    """Middleware, for what the connection left unanswered. `fault` answers an error."""

    def __init__(
        self, app: ASGIApp, fault: Callable[[Request, LedgerError], Awaitable[Response]]
    ) -> None:
        self._app, self._fault = app, fault

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        submitted: _Submitted | None = scope.get("submitted")
        if not submitted or isinstance(submitted.appended.exception(), _EXPLAINED_BY_ROUTE):
            return await self._app(scope, receive, send)
        scope["route"] = _ROUTE
        BEARER.set(submitted.token)
        try:
            response = Response(submitted.report(), media_type="application/json")
        except LedgerError as error:
            response = await self._fault(Request(scope), error)
        return await response(scope, receive, send)
