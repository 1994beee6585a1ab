"""What each view presents now."""

from collections.abc import Iterator
from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any

import orjson

from ledger.log.application import Log
from ledger.log.rows import Row, record_fields
from ledger.util import json_write
from projections.projection import Projection


@dataclass(frozen=True)
class Fact:
    projection: str
    view: str
    service: str
    operation: str
    value: Any
    capture: str
    seq: int


def _apply(db: Connection, _: Log, page: list[Row]) -> None:
    for row in page:
        data = record_fields(row.seq, row.record)["data"]
        key = orjson.dumps([row.capture, data["projection"], data["view"]])
        db.execute("REPLACE INTO presentation VALUES (?, ?)", (key, row.record))


def facts_in(record: bytes) -> Iterator[Fact]:
    fields = orjson.loads(record)
    data, place = fields["data"], {"capture": fields["capture"], "seq": fields["seq"]}
    for fact in json_write.decode(data["facts"].encode()):
        yield Fact(data["projection"], data["view"], **fact, **place)


PRESENTATION = Projection(
    name="presentation",
    version=1,
    columns="key BLOB PRIMARY KEY, record BLOB NOT NULL",
    types=["facts.published"],
    apply=_apply,
)
