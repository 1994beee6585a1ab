"""Bringing a data set up to date, recording that, and only then showing it to readers."""

import os
from dataclasses import dataclass

import duckdb

from ledger.api import Location, folder_of, local_backend
from ledger.errors import BadInput, StoreUnavailable
from ledger.events import ExportCreated
from ledger.log.application import Log
from ledger.log.erased import Erased
from ledger.log.tlog.proofs import Checkpoint
from ledger.util.files import StrPath
from ledger.util.progress import Progress, unwatched
from queries.connection import connect
from queries.export_log import checked_name, path_text, recording, refuse_if_erased_since
from queries.exports import partitions
from queries.exports.data_set import DataSet, Manifest, Partition, new_folder, updating
from queries.lazy_tables import preload
from queries.sql_files import interruptibly


@dataclass(frozen=True)
class TablesExport:
    path: str
    version: str
    """The folder that holds these tables, and never changes."""
    cutoff_seq: int
    rows: dict[str, int]
    """Each table's."""
    written: int
    """How many partitions were new or had changed."""
    unchanged: int
    with_content: bool
    sha256: str
    """Of the manifest."""
    seq: int
    """The event that records this export."""
    secrets: int = 0
    """How many different keys, tokens and passwords it holds in clear."""


def export_tables(
    ledger: Location,
    out: StrPath,
    *,
    with_content: bool = True,
    mask_secrets: bool = False,
    who: str | None = None,
    force: bool = False,
    progress: Progress = unwatched,
) -> TablesExport:
    """Keep the main views in `out` as Parquet, by day. Only the days that changed are written."""
    who, home = checked_name(who), folder_of(ledger)
    if os.fspath(out) in ("", "-"):
        raise BadInput("a data set is a folder; name one")
    with (
        recording(ledger) as recorder,
        home.open(read_only=True) as log,
        updating(out, apart_from=home.path) as data_set,
    ):
        note, earlier = recorder.checkpoint(), data_set.manifest()
        signed = Checkpoint.unverified(note)
        manifest = Manifest(
            folder=new_folder(signed.size),
            ledger=signed.origin,
            cutoff_seq=signed.size,
            root=log.root(signed.size).hex(),
            now=log.now(),
            with_content=with_content,
            mask_secrets=mask_secrets and with_content,
        )
        if not data_set.is_new and (conflict := _conflict(earlier, manifest, log)):
            if not force:
                raise BadInput(f"{data_set.top} {conflict}; --force replaces it")
            earlier = None
        with connect(ledger, as_of=signed.size, progress=progress) as db:
            db.execute(f"CREATE OR REPLACE MACRO as_of_time() AS TIMESTAMPTZ '{manifest.now}'")
            if with_content:
                preload(db, " ".join(partitions.FROM_CONTENT), progress)
            first_day = log.recorded_at(1).date().isoformat()
            written, secrets = interruptibly(
                db, lambda: _write(db, data_set, manifest, earlier, first_day, progress)
            )
        sha256 = data_set.finish(manifest, note)
        erased_at = max(Erased(log).requests, default=0)
        if with_content:
            refuse_if_erased_since(log, signed.size)
        gate = local_backend(recorder).gate
        seq = gate.record(
            ExportCreated,
            gate.account(who),
            form="tables",
            events=signed.size,
            sha256=sha256,
            with_content=with_content,
            mask_secrets=manifest.mask_secrets or None,
            cutoff_seq=signed.size,
            path=path_text(data_set.top),
        )
        # Readers of the last version may finish, unless it holds what has since been erased.
        data_set.publish(manifest.folder, bool(earlier and erased_at <= earlier.cutoff_seq))
    tables = manifest.tables
    return TablesExport(
        path=str(data_set.top),
        version=str(data_set.top / manifest.folder),
        cutoff_seq=signed.size,
        rows={name: sum(one.rows for one in days.values()) for name, days in tables.items()},
        written=written,
        unchanged=sum(map(len, tables.values())) - written,
        with_content=with_content,
        sha256=sha256,
        seq=seq,
        secrets=secrets,
    )


def _conflict(earlier: Manifest | None, wanted: Manifest, log: Log) -> str | None:
    """Why this is no update. One forgotten option must not hand its readers all the content."""
    if earlier is None:
        return "has lost its manifest, which says what it may hold"
    if earlier.ledger != wanted.ledger:
        return f"holds the tables of another ledger, {earlier.ledger!r:.80}"
    size = earlier.cutoff_seq
    if not 0 < size <= wanted.cutoff_seq or log.root(size).hex() != earlier.root:
        return f"has seen {size:,} events of another history: this log was restored or cut short"
    if (earlier.with_content, earlier.mask_secrets) == (wanted.with_content, wanted.mask_secrets):
        return None
    if earlier.with_content and not earlier.mask_secrets:
        return "was made with all its content"
    return f"was made with {'--mask-secrets' if earlier.mask_secrets else '--without-content'}"


def _write(
    db: duckdb.DuckDBPyConnection,
    data_set: DataSet,
    manifest: Manifest,
    earlier: Manifest | None,
    first_day: str,
    progress: Progress,
) -> tuple[int, int]:
    """Fills the draft and the manifest. Counts the partitions written, and secrets in clear."""
    names = [
        n for n in partitions.TABLES if manifest.with_content or n not in partitions.FROM_CONTENT
    ]
    written = 0
    try:
        db.execute("SET preserve_insertion_order = false")
        secrets = partitions.limit_content(db, manifest.with_content, manifest.mask_secrets)
        for done, name in enumerate(names):
            progress("Exporting tables", done, len(names))
            table = partitions.Table(db, name, manifest.ledger)
            before, days = (
                earlier.tables.get(name, {}) if earlier else {},
                table.summaries(first_day),
            )
            kept: dict[str, Partition] = {
                day: old
                for day, summary in days.items()
                if (old := before.get(day))
                and (old.rows, old.fingerprint) == summary
                and data_set.keep(f"{name}/{partitions.folder_of_day(day)}", old)
            }
            changed = {day: summary for day, summary in days.items() if day not in kept}
            new = table.write(changed, data_set.draft / name) if changed else {}
            manifest.tables[name] = dict(sorted((kept | new).items()))
            written += len(new)
    except duckdb.OperationalError as error:
        raise StoreUnavailable(f"cannot write the tables: {error}") from None
    return written, secrets
