"""Counting and logging each request, with nothing in either that the client chose."""

import json
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from http import HTTPMethod
from ipaddress import ip_address
from logging.handlers import WatchedFileHandler
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger.errors import BadInput
from ledger.util import times
from ledger_app.web.service import BEARER

Count = Callable[[str, str, int, float], None]

_METHODS = frozenset(HTTPMethod.__members__)
_logger = logging.getLogger("ledger.access")


def log_to(path: str) -> None:
    try:
        handler = logging.StreamHandler(sys.stdout) if path == "-" else WatchedFileHandler(path)
    except OSError as error:
        raise BadInput(f"--access-log: cannot write {path}: {error.strerror}") from None
    _logger.addHandler(handler)
    _logger.setLevel(logging.INFO)
    _logger.propagate = False


class Access:
    """Middleware. A request is noted as its answer begins, so a stream is not noted hours late."""

    def __init__(self, app: ASGIApp, count: Count) -> None:
        self._app, self._count = app, count

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, is_due = scope.get("began") or perf_counter(), scope["type"] == "http"
        BEARER.set(None)

        async def noting(message: Message) -> None:
            nonlocal is_due
            if message["type"] == "http.response.start":
                is_due = False
                note(self._count, scope, message["status"], perf_counter() - began)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            if is_due:
                note(self._count, scope, 500, perf_counter() - began)


def note(count: Count, scope: Scope, status: int, seconds: float) -> None:
    method = scope["method"] if scope["method"] in _METHODS else "other"
    route = _template(scope)
    count(method, route, status, seconds)
    if _logger.isEnabledFor(logging.INFO):
        token = BEARER.get() or scope.get("state", {}).get("viewer", {}).get("token")
        line = {
            "time": times.format_time(times.now()),
            "client": _address(scope),
            "who": token and token.name,
            "token_id": token and token.token_id,
            "method": method,
            "route": route,
            "status": status,
            "seconds": round(seconds, 4),
        }
        # A full disk, or a folder that has gone, must not cost a recorded write its answer.
        with suppress(OSError):
            _logger.info(json.dumps(line))


def needs_middleware(scope: Scope) -> bool:
    """Whether the log wants a client's address that uvicorn has yet to take from a header."""
    return _logger.isEnabledFor(logging.INFO) and b"x-forwarded-for" in dict(scope["headers"])


def _template(scope: Scope) -> str:
    if (route := scope.get("route")) is None:
        return "other"
    # Some versions of the framework leave out the prefix that a router was included under.
    prefix = "/v1" if scope["path"].startswith("/v1/") else ""
    return f"{prefix}{route.path.removeprefix(prefix)}"


def _address(scope: Scope) -> str | None:
    """Behind a proxy it comes from a header. An IPv6 zone can be any text."""
    with suppress(TypeError, ValueError):
        return str(ip_address(scope["client"][0].partition("%")[0]))
    return None
