"""OTLP/HTTP: tool spans become imported calls, as they do from a file."""

from hashlib import sha256
from typing import Any

from fastapi import APIRouter, Request, Response
from google.protobuf.json_format import MessageToDict, ParseDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp_pb

from ledger import values
from ledger.errors import BadInput
from ledger.events import Event
from ledger.files import Document, Unreadable
from ledger.importers import otlp
from ledger.log.application import BATCH_EVENTS_MAX, Log
from ledger.log.rows import Entry
from ledger_app.web.exchange import Writer, answer, read_body, service_of, text_of
from ledger_app.web.faults import TooLarge

routes = APIRouter(tags=["events"])

_PROTOBUF = "application/x-protobuf"
_BODY: dict[str, Any] = {"requestBody": {"content": {_PROTOBUF: {}, "application/json": {}}}}


@routes.post("/traces", openapi_extra=_BODY)
async def ingest(request: Request, token: Writer) -> Response:
    """An OpenTelemetry exporter's endpoint. Spans that are not tool calls are not kept."""
    service = service_of(request)
    is_protobuf = request.headers.get("content-type", "").lower().startswith(_PROTOBUF)

    def read(body: bytes) -> tuple[list[Entry], list[str]]:
        given = _from_protobuf(body) if is_protobuf else values.salvage(text_of(body))
        return _entries(service.log, given, sha256(body).hexdigest(), token.name)

    entries, faults = await read_body(request, read)
    if faults and not entries:
        raise BadInput(faults[0])
    if entries:
        await service.write(token, lambda _: service.log.recorder.append(entries, keep_first=True))
    partly = {
        "partialSuccess": {"rejectedSpans": len(faults), "errorMessage": "; ".join(faults[:5])}
    }
    result = partly if faults else {}
    if is_protobuf:
        encoded = ParseDict(result, otlp_pb.ExportTraceServiceResponse()).SerializeToString()
        return Response(encoded, media_type=_PROTOBUF)
    return answer(result)


def _from_protobuf(body: bytes) -> Any:
    try:
        return MessageToDict(otlp_pb.ExportTraceServiceRequest.FromString(body))
    except DecodeError as error:
        raise BadInput(f"not an OTLP request: {error}") from None


def _entries(log: Log, given: Any, digest: str, via: str) -> tuple[list[Entry], list[str]]:
    entries, faults = [], []
    for finding in otlp.read([Document(1, given)], digest):
        if isinstance(finding, Unreadable):
            faults.append(finding.cause)
        elif isinstance(finding, Event):
            entries.append(log.mapper.to_stored_event(finding.model_copy(update={"via": via})))
        if len(entries) > BATCH_EVENTS_MAX:
            raise TooLarge(f"more than the limit of {BATCH_EVENTS_MAX // 2:,} tool spans at once")
    return entries, faults
