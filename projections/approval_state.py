"""Where each approval stands."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import orjson

from ledger.errors import BadInput, StoreDamaged
from ledger.log.application import Log
from ledger.log.mapper import require_known
from ledger.log.rows import Row, damaged, record_fields
from ledger.rules.calls import approvals
from ledger.rules.calls.approvals import DECIDED, STARTED, TYPES, VERDICTS, Step
from ledger.util.times import as_utc, format_time
from projections import projection
from projections.projection import Projection

_TIMES = ("requested_at", "decided_at", "expires_at", "used_at")
_NEVER = datetime.max.replace(tzinfo=UTC)

# With GLOB, SQLite would pass over the index for the key, and sort every row.
ENFORCED = "substr(stream, 1, 9) = 'enforced/'"
# The plus keeps SQLite from walking every row in order of age.
OPEN = "WHERE open_until > '{now}' ORDER BY +opened_seq"
EVERY = "ORDER BY opened_seq"


def select(log: Log, cache: Path, which: str, now: datetime) -> dict[int, dict[str, Any]]:
    """The fields of each `Approval`, by the seq that opened it. `which` is `OPEN` or `EVERY`."""
    query = f"SELECT opened_seq, state FROM approvals {which.format(now=format_time(now))}"
    rows = projection.select(APPROVALS, log, cache, query)
    try:
        return {seq: _restore(state, now) for seq, state in rows}
    except (KeyError, TypeError, ValueError):
        raise StoreDamaged("the approvals in the cache are damaged; run `ledger rebuild`") from None


def is_plain_request(record: dict[str, Any]) -> bool:
    """Whether it is the gate's request for approval, in a version that needs no upcast."""
    kind = record["type"], record["capture"], record["data"].get("action")
    return kind == (DECIDED, "enforced", "require_approval") and record["version"] in (1, 2)


def _apply(db: Connection, log: Log, page: list[Row]) -> None:
    db.executemany(
        "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (stream) DO UPDATE"
        " SET (state, open_until, status, answered_at, answered_by) = (?3, ?4, ?5, ?6, ?7)",
        list(_changed(db, log, page)),
    )


def _changed(db: Connection, log: Log, page: list[Row]) -> Iterator[tuple[object, ...]]:
    for stream, rows in _touched(db, page).items():
        last = rows[-1]
        if (last.stream_version, last.type, last.capture) == (1, DECIDED, "enforced"):
            stored = [(last.seq, last.record)]
        else:
            # Reported events can arrive out of order, so the call is folded again from its start.
            held = log.recorder.select_events(stream)
            stored = [(one.id, one.state) for one in held if one.id <= page[-1].seq]
        steps, answers = _read(stored)
        if approval := approvals.fold_steps(steps):
            # One that nobody answers takes its place in the history when it expires.
            ends_at = format_time(approval.expires_at or _NEVER)
            is_open = approval.capture == "enforced" and approval.status in approvals.OPEN
            yield (
                *(stream, rows[0].seq, orjson.dumps(approval), ends_at if is_open else None),
                *(approval.status, answers[-1][1] if answers else ends_at),
                "\n".join([actor for actor, _ in answers]),
            )


def _read(stored: list[tuple[int, bytes]]) -> tuple[list[Step], list[tuple[str, str]]]:
    """A call's steps, and who answered it when. The event models would be slow to load."""
    steps, answers = [], []
    for seq, record in stored:
        fields = record_fields(seq, record)
        try:
            require_known(seq, fields["type"], fields["version"])
            if fields["type"] in TYPES:
                steps.append(_step_of(fields))
            if fields["type"] in VERDICTS:
                answers.append((fields["actor"], format_time(fields["recorded_at"])))
        except (BadInput, KeyError, TypeError):
            raise damaged(seq) from None
    return steps, answers


def _step_of(record: dict[str, Any]) -> Step:
    """Every version so far has these fields alike, so none needs an upcast."""
    data, at = record["data"], record.get("occurred_at")
    call_id, actor, quorum = data["call_id"], record["actor"], data.get("quorum")
    if not (type(call_id) is type(actor) is str and (quorum is None or type(quorum) is int)):
        raise TypeError(record)
    kind, capture = record["type"], record["capture"]
    action, tool = (data["action"], data["tool"]) if kind == DECIDED else (None, None)
    occurred_at = None if at is None else as_utc(at)
    expires_at = as_utc(data["expires_at"]) if "expires_at" in data else None
    return Step(kind, call_id, capture, actor, occurred_at, action, tool, quorum, expires_at)


def _touched(db: Connection, page: list[Row]) -> dict[str, list[Row]]:
    """Most calls never need approval, and their events are not worth decoding."""
    touched: dict[str, list[Row]] = {}
    for row in page:
        if (
            row.type in VERDICTS
            or b'"action":"require_approval"' in row.record
            or (row.type == STARTED and _is_known(db, row.stream))
        ):
            touched.setdefault(row.stream, []).append(row)
    return touched


def _is_known(db: Connection, stream: str) -> bool:
    return bool(db.execute("SELECT 1 FROM approvals WHERE stream = ?", (stream,)).fetchone())


def _restore(state: bytes, now: datetime) -> dict[str, Any]:
    fields: dict[str, Any] = orjson.loads(state)
    for name in _TIMES:
        fields[name] = fields[name] and datetime.fromisoformat(fields[name])
    if fields.keys() != approvals.Approval.__dataclass_fields__.keys():
        raise ValueError(state)
    fields["granted_by"] = tuple(fields["granted_by"])
    fields["status"] = approvals.status_at(fields["status"], fields["expires_at"], now)
    return fields


APPROVALS = Projection(
    name="approvals",
    version=3,
    columns="stream TEXT PRIMARY KEY, opened_seq INTEGER NOT NULL, state BLOB NOT NULL, "
    "open_until, status, answered_at, answered_by",
    indexes=("(open_until) WHERE open_until IS NOT NULL", f"(answered_at) WHERE {ENFORCED}"),
    types=TYPES,
    apply=_apply,
)
