"""What we conclude from single events: a call's activities and values, secrets, and links.

These are never events. Each table is a pure function of a range of the log, kept as the mirror is:
so it covers events of any release, is checked by `verify`, and goes when its content is erased.
Reading one that is current needs neither the classifier nor `pyarrow.compute`, so they load late.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ledger.log.application import Log
from ledger.log.redaction import is_masked
from ledger.log.rows import Row, content_fields, damaged, record_fields
from ledger.rules.calls.binding import qualified
from ledger.util import json_write
from ledger.util.process_pool import spread
from projections import links
from projections.mirror import Form

# Small, since each is worked out again when sixteen become one.
SEGMENT_SIZES = (32_768, 2_048, 128)
# For fewer events, starting the workers takes longer than they save.
SHARED_FROM = 8_192
_WORKERS_MAX = 4

_TEXT = pa.string()
_KEYS = pa.list_(pa.uint64())
_ACTIVITY = {"activity": _TEXT, "target": _TEXT, "evidence": _TEXT, "is_local": pa.bool_()}
_VALUE = {"activity": _TEXT, "kind": _TEXT, "value": _TEXT}


class Table(NamedTuple):
    name: str
    schema: pa.Schema
    types: tuple[str, ...]
    """The events that it reads. Empty for all."""
    rows: Callable[[list[Row]], Iterator[dict[str, Any]]]
    is_slow: bool = False

    def of(
        self, pages: Iterable[list[Row]], reached: Callable[[int], None], workers: int = 1
    ) -> pa.Table:
        parts = [self.schema.empty_table()]
        done = spread(self._part, pages, workers) if workers > 1 else map(self._part, pages)
        for last, part in done:
            parts.append(part)
            reached(last)
        return pa.concat_tables(parts)

    def _part(self, page: list[Row]) -> tuple[int, pa.Table]:
        return page[-1].seq, pa.Table.from_pylist(list(self.rows(page)), self.schema)

    def form(self) -> Form:
        def write(
            log: Log, first: int, last: int, sink: IO[bytes], reached: Callable[[int], None]
        ) -> None:
            is_shared = self.is_slow and last - first >= SHARED_FROM
            workers = min(os.cpu_count() or 1, _WORKERS_MAX) if is_shared else 1
            table = self.of(log.recorder.pages(first - 1, last, self.types), reached, workers)
            pq.write_table(table.combine_chunks(), sink, compression="zstd")

        stage = f"Finding {self.name}"
        return Form(f"{self.name}-{rules_version()}", SEGMENT_SIZES, stage, write)


@cache
def rules_version() -> str:
    """Of the source itself, so that nobody has to remember to raise it."""
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(links.__file__).read_bytes())
    for path in sorted(Path(str(files("ledger")), "classifier").rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:8]


def _activities(page: list[Row]) -> Iterator[dict[str, Any]]:
    from ledger.classifier import Activity, activities_of
    from ledger.classifier.redaction import without_fingerprints
    from ledger.classifier.secrets import masked
    from ledger.classifier.values import is_local, reads_outside, values_of

    seen: dict[tuple[str, bytes], tuple[Activity, ...]] = {}
    for row, hinted in zip(page, _hinted(page), strict=True):
        record = record_fields(row.seq, row.record)
        if row.content is None and "content_digest" in record:
            continue
        stored = row.content or b"{}"
        # So that a call reads the same, whether it was masked then or is masked here.
        for mask in _masks(row):
            stored = stored.replace(mask.encode(), without_fingerprints(mask).encode())
        try:
            content, data = json_write.decode(stored), record["data"]
            tool = qualified(data["tool"], data.get("entry"))
            args, workdir = content.get("args"), content.get("workdir")
        except (ValueError, LookupError, AttributeError):
            raise damaged(row.seq) from None
        if (found := seen.get((tool, stored))) is None:
            # Masked first, so that no target or evidence can repeat a secret, or a piece of one.
            found = activities_of(tool, masked(args) if hinted else args, workdir)
            seen[tool, stored] = found
        if data.get("effect") == "external_send":
            # The policy or the runtime knew this tool, where its name says nothing.
            found = tuple(replace(a, name="net.send") if a.name == "unknown" else a for a in found)
        yield {
            "seq": row.seq,
            "has_args": args is not None,
            "workdir": workdir,
            "fetches": reads_outside(tool, found),
            "activities": [(a.name, a.target, a.evidence, is_local(a.target)) for a in found],
            "call_values": [tuple(value) for value in values_of(found)],
        }


def _secrets(page: list[Row]) -> Iterator[dict[str, Any]]:
    from ledger.classifier.redaction import in_clear, kind_and_fingerprint

    for row, hinted in zip(page, _hinted(page), strict=True):
        if not (hinted or is_masked(row.content)):
            continue
        masks, text = (
            _masks(row),
            row.content.decode(errors="replace") if row.content and hinted else "",
        )
        found = dict.fromkeys(map(kind_and_fingerprint, masks), False)
        for one in in_clear(text, bool(masks)) if text else ():
            found[one.kind, one.fingerprint] = True
        for (kind, fingerprint), is_clear in found.items():
            yield {"seq": row.seq, "kind": kind, "fingerprint": fingerprint, "in_clear": is_clear}


def _links(page: list[Row]) -> Iterator[dict[str, Any]]:
    for row in page:
        try:
            names, needs = links.links_of(record_fields(row.seq, row.record))
        except (LookupError, AttributeError, TypeError):
            raise damaged(row.seq) from None
        yield {"seq": row.seq, "names": names, "needs": needs}


def _masks(row: Row) -> list[str]:
    if not is_masked(row.content):
        return []
    from ledger.classifier.redaction import MASKED

    listed = content_fields(row.seq, row.content)[MASKED]
    if not isinstance(listed, list) or not all(isinstance(mask, str) for mask in listed):
        raise damaged(row.seq)
    return listed


def _hinted(page: list[Row]) -> list[bool | None]:
    import pyarrow.compute as pc

    from ledger.classifier.secrets import HINT

    contents = pa.array([row.content for row in page], pa.large_binary())
    return list(pc.match_substring_regex(contents, HINT).to_pylist())


ACTIVITIES = Table(
    "activities",
    pa.schema(
        {
            "seq": pa.int64(),
            "has_args": pa.bool_(),
            "workdir": _TEXT,
            "fetches": pa.bool_(),
            "activities": pa.list_(pa.struct(_ACTIVITY)),
            "call_values": pa.list_(pa.struct(_VALUE)),
        }
    ),
    ("call.requested", "call.decided"),
    _activities,
    is_slow=True,
)
SECRETS = Table(
    "secrets",
    pa.schema({"seq": pa.int64(), "kind": _TEXT, "fingerprint": _TEXT, "in_clear": pa.bool_()}),
    (),
    _secrets,
)
TABLES = (ACTIVITIES, SECRETS)
# No view reads this one.
LINKS = Table("links", pa.schema({"seq": pa.int64(), "names": _KEYS, "needs": _KEYS}), (), _links)
