"""What SQL cannot see of a store, as tables for the checks: hashes, caches and keyed tags.

Each is worked out when a query first reads it. A bundle carries what its exporter found.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import duckdb
import orjson
import pyarrow as pa

from ledger import events
from ledger.admin.anchors import ANCHOR_REF, read_anchors
from ledger.api import Ledger
from ledger.errors import BadInput, StoreDamaged, VerificationFailed
from ledger.events import streams
from ledger.log.erased import Erased
from ledger.log.store import MIRROR, Store
from ledger.log.tlog.proofs import Checkpoint, as_saved
from ledger.util.files import StrPath
from ledger.util.progress import Progress, unwatched
from projections.api import replayed
from projections.mirror import Mirror, erasures_with_copies
from queries.bundle import verify
from queries.lazy_tables import lazy_table
from queries.sql_files import rows_of

if TYPE_CHECKING:
    from queries.bundle.source import Bundle

STORE = "store.json"

Row = dict[str, Any]

_SEQ, _TEXT, _FLAG = pa.int64(), pa.string(), pa.bool_()
_SCHEMAS = {
    "verification": pa.schema(
        {"first_bad_seq": _SEQ, "fault": _TEXT, "anchored": _SEQ, "anchored_by": _TEXT}
    ),
    "replays": pa.schema(
        {"model": _TEXT, "differs": _FLAG, "first_bad_seq": _SEQ, "untestable": _TEXT}
    ),
    "erased_copies": pa.schema({"seq": _SEQ, "in_log": _FLAG, "in_cache": _FLAG}),
    "held": pa.schema({"hold_seq": _SEQ, "seq": _SEQ}),
}
_GIVEN = "a checkpoint that was given"
_STORE_BYTES_MAX = 256 * 2**20


def declare_findings(
    db: duckdb.DuckDBPyConnection,
    source: "Store | Bundle",
    checkpoints: Sequence[str],
    repos: Sequence[StrPath],
) -> None:
    notes = [as_saved(note) for note in checkpoints]
    for note in notes:
        Checkpoint.unverified(note)
    finders: dict[str, Callable[[Progress], list[Row]]]
    if isinstance(source, Store):
        finders = _finders(source, notes, repos)
    else:
        finders = {name: partial(_carried, source, name) for name in _SCHEMAS}
        finders["verification"] = partial(_verify_bundle, source, notes)
    for name, find in finders.items():
        lazy_table(db, name, _SCHEMAS[name], partial(_table, name, find), rf"base\.{name}")


def findings(db: duckdb.DuckDBPyConnection) -> dict[str, list[Row]]:
    """For a bundle to carry."""
    return {name: list(rows_of(db.sql(f"FROM base.{name} ORDER BY ALL"))) for name in _SCHEMAS}


def findings_in(store: Store, size: int) -> dict[str, list[Row]]:
    """The same with no connection, which would build a mirror only for it to be compared."""
    if any(store.cache.glob(f"{MIRROR}-*")):
        # As a connection does, so that a torn or outdated segment is not held against the store.
        with store.open(read_only=True) as log:
            for file in Mirror(log, store.cache).open(size):
                file.close()
    tables = {name: _table(name, find, unwatched) for name, find in _finders(store, (), ()).items()}
    return {
        name: table.sort_by([(column, "ascending") for column in table.column_names]).to_pylist()
        for name, table in tables.items()
    }


def _finders(
    store: Store, notes: Sequence[str], repos: Sequence[StrPath]
) -> dict[str, Callable[[Progress], list[Row]]]:
    return {
        "verification": lambda progress: [verification(store, notes, repos, progress)],
        "replays": partial(_replays, store),
        "erased_copies": partial(_unless_damaged, _erased_copies, store),
        "held": partial(_unless_damaged, _held, store),
    }


def verification(
    store: Store, notes: Sequence[str], repos: Sequence[StrPath], progress: Progress
) -> Row:
    try:
        with Ledger(store, read_only=True) as opened:
            in_git = _anchored_in(repos, store)
            verified = opened.verify(checkpoints=[*notes, *in_git], progress=progress)
    except (StoreDamaged, VerificationFailed) as error:
        return {"first_bad_seq": getattr(error, "seq", None), "fault": str(error), "anchored": 0}
    is_given = any(Checkpoint.unverified(note).size == verified.anchored for note in notes)
    return {"anchored": verified.anchored, "anchored_by": _GIVEN if is_given else "a Git anchor"}


def _anchored_in(repos: Sequence[StrPath], store: Store) -> list[str]:
    """A repository that is given for its commits may hold no anchors, or another ledger's."""
    notes: list[str] = []
    for repo in repos:
        with suppress(BadInput):
            notes += read_anchors(repo, ANCHOR_REF).values()
    if not notes:
        return []
    with store.open(read_only=True) as log:
        return [note for note in notes if note.startswith(f"{log.creation['origin']}\n")]


def _replays(store: Store, progress: Progress) -> list[Row]:
    try:
        return [
            {"model": name, "differs": bool(failure), "first_bad_seq": failure and failure.seq}
            for name, failure in replayed(store, progress).items()
        ]
    except StoreDamaged:
        return [{"model": "any", "untestable": "the log is damaged, and cannot be replayed"}]


def _erased_copies(store: Store) -> Iterator[Row]:
    with store.open(read_only=True) as log:
        erased = Erased(log)
        cached = erasures_with_copies(store.cache, erased)
        for seq, ranges in erased.requests.items():
            pages = (log.recorder.pages(first - 1, min(last, seq - 1)) for first, last in ranges)
            is_back = any(row.content is not None for run in pages for page in run for row in page)
            yield {"seq": seq, "in_log": is_back, "in_cache": seq in cached}


def _held(store: Store) -> Iterator[Row]:
    """The events that each hold names in a way that the mirror does not show."""
    with store.open(read_only=True) as log:
        for record in log.replay(streams.HOLDS(), list) or []:
            if isinstance(hold := record.event, events.HoldPlaced):
                # Only here, since they import the whole gate and most ledgers have no hold.
                from ledger.gate.erasure.scope import reach_held
                from ledger.gate.erasure.search import search_log

                for digest in hold.tag_digests or ():
                    for seq in log.recorder.lookup(f"subject/{digest}"):
                        yield {"hold_seq": record.seq, "seq": seq}
                found = search_log(log, reach_held(log, hold).search, with_context=False)
                # The events that it points into count even if their content is gone.
                pointed_at = (seq for seq, *_ in hold.positions or ())
                for seq in sorted({*pointed_at, *(one.seq for one in found.matches)}):
                    yield {"hold_seq": record.seq, "seq": seq}


def _unless_damaged(find: Callable[[Store], Iterator[Row]], store: Store, _: Progress) -> list[Row]:
    """`chain_integrity` reports the damage."""
    try:
        return list(find(store))
    except StoreDamaged:
        return []


def _carried(bundle: "Bundle", name: str, _: Progress) -> list[Row]:
    path = bundle.folder / STORE
    # Earlier releases wrote none.
    if not path.exists():
        return []
    try:
        rows = orjson.loads(verify.read(path, _STORE_BYTES_MAX))[name]
        return list(pa.Table.from_pylist(rows, _SCHEMAS[name]).to_pylist())
    except (verify.Failed, OSError, ValueError, LookupError, TypeError, AttributeError):
        fault = f"the bundle at {bundle.folder} does not hold: {STORE} is malformed"
        raise VerificationFailed(fault) from None


def _verify_bundle(bundle: "Bundle", notes: Sequence[str], progress: Progress) -> list[Row]:
    """Its records were held to its own checkpoint as they were read."""
    rows = _carried(bundle, "verification", progress) or [{"anchored": 0}]
    for row in (row for row in rows if row.get("anchored_by")):
        row["anchored_by"] += ", on the exporter's word"
    if not notes:
        return rows
    try:
        walk = verify.Walk(bundle.folder, notes)
        for _ in walk:
            pass
    except verify.Failed as failure:
        return [*rows, {"first_bad_seq": failure.seq, "fault": str(failure), "anchored": 0}]
    return [*rows, {"anchored": walk.anchored, "anchored_by": _GIVEN}]


def _table(name: str, find: Callable[[Progress], list[Row]], progress: Progress) -> pa.Table:
    return pa.Table.from_pylist(find(progress), _SCHEMAS[name])
