"""Where each queued message stands. Its rules load the event models, so they load when used."""

from datetime import datetime
from sqlite3 import Connection
from typing import TYPE_CHECKING, Any

import orjson

from ledger.log.application import Log
from ledger.log.rows import Row
from projections.projection import Projection

if TYPE_CHECKING:
    from ledger.rules.messages.queue import QueueEntry

_TIMES = ("admitted_at", "lease_expires_at", "settled_at")


def _apply(db: Connection, log: Log, page: list[Row]) -> None:
    from ledger.rules.messages.queue import LANES, evolve

    for row in page:
        if row.capture != "enforced":
            continue
        held = db.execute("SELECT state FROM queue WHERE stream = ?", (row.stream,)).fetchone()
        if entry := evolve(held and restore(held[0]), log.mapper.to_domain_event(row.stored())):
            place = (entry.agent_id, LANES.index(entry.priority), entry.seq)
            db.execute(
                "REPLACE INTO queue VALUES (?, ?, ?, ?, ?, ?)",
                (row.stream, *place, entry.settled_at is not None, orjson.dumps(entry)),
            )


def restore(state: bytes) -> "QueueEntry":
    from ledger.rules.messages.queue import QueueEntry

    fields: dict[str, Any] = orjson.loads(state)
    fields |= {name: datetime.fromisoformat(fields[name]) for name in _TIMES if fields[name]}
    return QueueEntry(**fields)


QUEUE = Projection(
    name="queue",
    version=1,
    columns="stream TEXT PRIMARY KEY, agent_id TEXT, lane INT, seq INT, finished INT, state BLOB",
    types=("message.admitted", "queue.claimed", "queue.interrupted", "queue.settled"),
    apply=_apply,
)
