"""SQL over HTTP."""

from fastapi import APIRouter, Request, Response
from pydantic import Field, StrictInt, StrictStr

from ledger_app.web.console.evidence import evidence_of
from ledger_app.web.http import Auditor, Shape, read_shape, service_of
from ledger_app.web.openapi import takes
from ledger_app.web.reads import note_read
from ledger_app.web.sql_runner import ask

routes = APIRouter(tags=["sql"])


class Query(Shape):
    sql: StrictStr = Field(max_length=2**20)
    as_of: StrictInt | StrictStr | None = None


@routes.post("/sql", openapi_extra=takes(Query))
async def sql(request: Request, token: Auditor) -> Response:
    """One SELECT, answered with its rows. Past a limit it is refused, and never cut short."""
    query, service = await read_shape(request, Query), service_of(request)
    note_read(request, "sql", query.sql, as_of=query.as_of)
    asked = service.backend.store.address, query.sql, query.as_of, service.query_limits
    joined = evidence_of(request)
    rows = await ask(*asked, repos=joined.repos, traces=joined.traces)
    # A query can wait long for its turn, and then reads the log as it is by then.
    await service.confirm(token)
    return Response(rows, media_type="application/json")
