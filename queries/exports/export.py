"""Writing an export, recording it, and only then putting it in place."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ledger.api import Location, folder_of, local_backend
from ledger.errors import BadInput
from ledger.events import EVENT_TYPES, ExportCreated
from ledger.util.atomic_write import staged
from ledger.util.escape import EXCEL_MARK
from ledger.util.files import StrPath, sha256_of
from ledger.util.progress import Progress, unwatched
from ledger.util.times import as_utc
from queries.export_log import checked_name, of_period, path_text, recording, refuse_if_erased_since
from queries.exports.documents import as_cloudevent, as_document, write_lines
from queries.exports.ocsf import as_ocsf
from queries.exports.source import Exported, Reading, Selection
from queries.exports.tables import write_csv, write_parquet
from queries.sql_files import Moment, period

FORMS = ("jsonl", "csv", "excel-csv", "parquet", "ocsf", "cloudevents")


@dataclass(frozen=True)
class Export:
    path: str
    form: str
    events: int
    undated: int
    """How many of them have no time, and so are in every period."""
    erased: int
    """How many of them have had their content erased."""
    with_content: bool
    cutoff_seq: int
    sha256: str
    seq: int
    """The event that records this export."""
    secrets: int = 0
    """How many different keys, tokens and passwords it holds in clear."""
    masked: int = 0
    """How many of its events had secrets masked for this export."""


def export_events(
    ledger: Location,
    out: StrPath,
    *,
    form: str = "jsonl",
    start: Moment = None,
    end: Moment = None,
    types: str | Iterable[str] = (),
    with_content: bool = True,
    mask_secrets: bool = False,
    who: str | None = None,
    force: bool = False,
    progress: Progress = unwatched,
) -> Export:
    """Write the events that occurred in [start, end), in seq order, and record that it was done."""
    if form not in FORMS:
        raise BadInput(f"no form is named {form!r:.60}; there are {', '.join(FORMS)}")
    if os.fspath(out) == "-":
        raise BadInput("an export is recorded by its SHA-256 before it is handed over; name a file")
    who, wanted = checked_name(who), _known_types(types)
    bounds = {name: as_utc(at) for name, at in period(start, end).items()}
    selection = Selection(
        bounds.get("period_from"), bounds.get("period_to"), wanted, with_content, mask_secrets
    )
    folder = folder_of(ledger)
    with (
        recording(ledger) as recorder,
        folder.open(read_only=True) as log,
        staged(out, force=force, apart_from=folder.path) as draft,
    ):
        reading, path = Reading(log, selection), os.path.realpath(out)
        _write(form, reading.read(progress), log.creation["origin"], draft)
        sha256 = sha256_of(draft)
        if selection.with_content:
            refuse_if_erased_since(log, reading.cutoff_seq)
        gate = local_backend(recorder).gate
        seq = gate.record(
            ExportCreated,
            gate.account(who) | of_period(selection.start, selection.end),
            form=form,
            events=reading.events,
            sha256=sha256,
            with_content=with_content,
            mask_secrets=mask_secrets or None,
            cutoff_seq=reading.cutoff_seq,
            types=tuple(wanted) or None,
            path=path_text(path),
        )
    counts = (reading.events, reading.undated, reading.erased)
    secrets = len(reading.secrets)
    return Export(
        path, form, *counts, with_content, reading.cutoff_seq, sha256, seq, secrets, reading.masked
    )


def _known_types(types: str | Iterable[str]) -> list[str]:
    wanted = sorted({types} if isinstance(types, str) else set(types))
    for name in (name for name in wanted if name not in EVENT_TYPES):
        raise BadInput(f"no event type is {name!r:.60}; there are {', '.join(EVENT_TYPES)}")
    return wanted


def _write(form: str, events: Iterable[Exported], origin: str, path: Path) -> None:
    if form in ("csv", "excel-csv"):
        with path.open("w", encoding="utf-8", newline="") as text:
            text.write(EXCEL_MARK if form == "excel-csv" else "")
            write_csv(events, text)
        return
    with path.open("wb") as file:
        if form == "parquet":
            write_parquet(events, file)
        elif form == "jsonl":
            write_lines(map(as_document, events), file)
        else:
            shaped = as_ocsf if form == "ocsf" else as_cloudevent
            write_lines((shaped(event, origin) for event in events), file)
