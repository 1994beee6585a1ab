"""Times are UTC, to the microsecond."""

from datetime import UTC, datetime

import orjson

from ledger.errors import BadInput


def now() -> datetime:
    return datetime.now(UTC)


def parse_time(value: object) -> datetime:
    """Read an ISO 8601 time as written: the result has no zone if the text gave no offset."""
    if isinstance(value, datetime):
        return value
    try:
        # RFC 3339 allows a lower-case "t" and "z".
        return datetime.fromisoformat(value.strip().upper())  # type: ignore[attr-defined]
    except (AttributeError, TypeError, ValueError):
        raise BadInput(
            f"{value!r:.60} is not an ISO 8601 time such as 2026-03-01T09:30:00Z"
        ) from None


def as_utc(value: object) -> datetime:
    """The instant that an ISO 8601 text or a datetime names. With no offset, it is UTC."""
    moment = value if type(value) is datetime else parse_time(value)
    if moment.tzinfo is UTC:
        return moment
    if moment.tzinfo is None:
        return moment.replace(tzinfo=UTC)
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise BadInput(f"{value!r:.60} is outside the years 1 to 9999") from None


def format_time(moment: datetime) -> str:
    """Fixed width, so that text order is time order."""
    text = orjson.dumps(as_utc(moment), option=orjson.OPT_UTC_Z).decode()[1:-1]
    return text if moment.microsecond else f"{text[:-1]}.000000Z"


def is_formatted(text: str) -> bool:
    try:
        return format_time(as_utc(text)) == text
    except BadInput:
        return False
