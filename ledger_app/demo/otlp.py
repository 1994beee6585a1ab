"""Writing spans as OTLP/JSON."""

from datetime import datetime
from typing import Any


def span(
    trace_id: str,
    span_id: str,
    name: str,
    began: datetime,
    seconds: float,
    attributes: dict[str, str],
    failure: str | None = None,
) -> dict[str, Any]:
    nanoseconds = round(began.timestamp() * 1000) * 10**6
    return {
        "traceId": trace_id,
        "spanId": span_id,
        "name": name,
        "kind": 1,
        "startTimeUnixNano": str(nanoseconds),
        "endTimeUnixNano": str(nanoseconds + round(seconds * 1000) * 10**6),
        "attributes": _attributes(attributes),
        "status": {"code": 2, "message": failure} if failure else {"code": 1},
    }


def export(service: str, spans: list[dict[str, Any]]) -> dict[str, Any]:
    resource = {"attributes": _attributes({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def _attributes(attributes: dict[str, str]) -> list[dict[str, Any]]:
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
