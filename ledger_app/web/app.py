"""The application: its routes, its errors and its lifetime."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from ledger import ApprovalRequired, BadInput, Ledger, LedgerError
from ledger.release import VERSION
from ledger_app.notifications.delivery import Notifier
from ledger_app.web import http, rpc
from ledger_app.web.access import Access
from ledger_app.web.console.app import Console
from ledger_app.web.console.evidence import Evidence
from ledger_app.web.errors import answer_to
from ledger_app.web.http import answer, service_of
from ledger_app.web.metrics import Metrics
from ledger_app.web.openapi import JSON, SCHEMAS, content, fault
from ledger_app.web.reads import RecordingReads
from ledger_app.web.routes import calls, events, messages, proofs, sql, traces, trust
from ledger_app.web.service import Service
from ledger_app.web.shortcut import AnsweringSubmitted, Shortcut
from ledger_app.web.sql_runner import QueryLimits

if TYPE_CHECKING:
    from ledger_app.web.console.oidc import Provider

_FAULTS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": content({JSON: fault()})}
    for status, meaning in {
        401: "No valid token",
        403: "The wrong role",
        404: "No such call, approval or event",
        405: "The path is of a route with another method",
        409: "Refused by the rules; `refused` names why",
        413: "Too large",
        422: "Bad input; `error` names the cause",
        503: "The store cannot be used just now",
    }.items()
}


def create_app(
    ledger: Ledger,
    query_limits: QueryLimits,
    repos: Sequence[str] = (),
    spans: Sequence[str] = (),
    notifier: Notifier | None = None,
    provider: "Provider | None" = None,
) -> FastAPI:
    evidence = Evidence(ledger, repos, spans)

    @asynccontextmanager
    async def lifetime(app: FastAPI) -> AsyncIterator[None]:
        service = app.state.service = Service(ledger, query_limits)
        app.state.shortcut = Shortcut(service, metrics.count)
        signing = asyncio.create_task(service.keep_signing())
        indexing = asyncio.create_task(evidence.indexer.follow())
        if notifier:
            notifier.start(app.state.url)
        try:
            async with evidence.kept_up():
                yield
        finally:
            signing.cancel()
            indexing.cancel()
            if notifier:
                await run_in_threadpool(notifier.stop)
            await run_in_threadpool(service.close)

    # The framework's own pages of documentation load scripts from elsewhere.
    app = FastAPI(
        title="Agent provenance ledger",
        version=VERSION,
        lifespan=lifetime,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # It would look for an exporter at each request. `/metrics` and the access log do its job.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        dependencies=[Depends(http.refuse_garbled_query)],
        exception_handlers={
            LedgerError: _our_error,
            RequestValidationError: _bad_parameter,
            HTTPException: _http_error,
            Exception: _our_mistake,
        },
    )
    app.state.is_stopping, app.state.evidence = False, evidence
    app.state.public_url = notifier and notifier.public_url
    for group in (events, calls, rpc, messages, trust, proofs, sql):
        app.include_router(group.routes, prefix="/v1", responses=_FAULTS)
    app.include_router(traces.routes, prefix="/v1")
    app.get("/healthz", responses={503: _FAULTS[503]})(healthz)
    metrics = Metrics(ledger, evidence)
    app.get("/metrics", response_class=PlainTextResponse, responses=_FAULTS)(metrics.metrics)
    app.openapi()["components"].setdefault("schemas", {}).update(SCHEMAS)
    app.add_middleware(Console, evidence=evidence, provider=provider)
    app.add_middleware(RecordingReads)
    app.add_middleware(AnsweringSubmitted, fault=_our_error)
    app.add_middleware(Access, count=metrics.count)
    return app


async def healthz(request: Request) -> Response:
    """200 while the store answers. It needs no token."""
    await run_in_threadpool(service_of(request).log.size)
    return answer(ok=True)


async def _our_error(request: Request, error: Any) -> Response:
    # Bad input stops short of the command, which is where a token that has ended is found out.
    if isinstance(error, BadInput) and (token := getattr(request.state, "token", None)):
        try:
            await service_of(request).confirm(token)
        except LedgerError as graver:
            error = graver
    status, body = answer_to(error)
    if isinstance(error, ApprovalRequired) and (public_url := request.app.state.public_url):
        body["public_url"] = public_url
    response = _fault(request, status, body)
    response.headers.update(
        {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status, {})
    )
    return response


async def _bad_parameter(request: Request, error: Any) -> Response:
    causes = (f"{one['loc'][-1]}: {one['msg']}" for one in error.errors())
    return await _our_error(request, BadInput("; ".join(causes)))


async def _http_error(request: Request, error: Any) -> Response:
    response = _fault(request, error.status_code, {"ok": False, "error": error.detail})
    response.headers.update(error.headers or {})
    return response


async def _our_mistake(request: Request, _: Exception) -> Response:
    cause = "an unexpected error; the server's log has it"
    return _fault(request, 500, {"ok": False, "error": cause})


def _fault(request: Request, status: int, body: dict[str, Any]) -> Response:
    if request.scope["path"] in traces.PATHS:
        return traces.fault(request, status, body["error"])
    return answer(body, status)
