"""Writing a bundle, signing it, recording it, and only then putting it in place."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ledger.api import Location, folder_of, local_backend
from ledger.errors import BadInput, Refused, StoreUnavailable
from ledger.events import ExportCreated
from ledger.log.application import Log
from ledger.log.signer import key_chain
from ledger.log.sqlite.store import is_bundle
from ledger.log.tlog.proofs import Checkpoint
from ledger.machine.machine import LocalMachine
from ledger.release import NAME, VERSION
from ledger.util.atomic_write import staged
from ledger.util.files import StrPath, sha256_of
from ledger.util.progress import Progress, unwatched
from ledger.util.times import as_utc, format_time
from queries import store_findings
from queries.attach.api import copy_files
from queries.bundle import verify
from queries.bundle.anchors import write_anchors
from queries.bundle.check_results import Finding, Tally, tallies, write_findings
from queries.bundle.draft import Draft, drafted
from queries.bundle.draws import Redraw, redraws
from queries.bundle.figures import read_figures
from queries.bundle.instructions import readme
from queries.bundle.metadata import COVER, Cover
from queries.bundle.populations import write_populations
from queries.bundle.recompute import write_scripts
from queries.bundle.records import Held
from queries.bundle.report import report
from queries.bundle.sample_pages import write_samples
from queries.bundle.selection import everything, select
from queries.bundle.source import ATTACHED, GIT
from queries.bundle.tables import Tables
from queries.check_runner import Check, find_checks, inputs, planned_quickly
from queries.connection import Paths, Snapshot, listed
from queries.export_log import checked_name, of_period, path_text, recording, refuse_if_erased_since
from queries.memory import keep_each, limit_memory, with_room
from queries.sql_files import Moment, period

# More than `check` has, since a bundle sorts every row of each result.
_ROOM = 1.25
# Some work on long contents cannot spill.
_MORE_BYTES = """SELECT 16 * sum(greatest(content_size - 256, 0))
    + 64 * coalesce(max(content_size), 0) FROM base.mirror"""

# Many queries read each, so it is worked out once. None may read a variable, such as the period.
_OF_CALLS = ("base.parents", "base.duplicates", "session_trees", "base.calls", "executions")
_CLASSIFIED = ("base.mcp_reads", "base.classified")

_FILE_NAME = re.compile(r"\w[\w.-]{0,100}", re.ASCII)
_HASHING_THREADS = 4


@dataclass(frozen=True)
class BundleExport:
    path: str
    events: int
    """In the range, which may take in some that are not of the period."""
    first_seq: int
    last_seq: int
    context: int
    with_content: bool
    cutoff_seq: int
    results: dict[str, str]
    """Each check's, on the ledger."""
    differing: list[str]
    """The checks that find something else in the bundle alone."""
    sha256: str
    """Of the manifest."""
    seq: int
    """The event that records this export."""
    secrets: int = 0
    """How many different keys, tokens and passwords it holds in clear."""


def export_bundle(
    ledger: Location,
    out: StrPath,
    *,
    start: Moment = None,
    end: Moment = None,
    repos: Paths = (),
    attach: Mapping[str, StrPath] = {},
    folders: Paths = (),
    parameters: Mapping[str, str] = {},
    with_content: bool = True,
    mask_secrets: bool = False,
    who: str | None = None,
    force: bool = False,
    progress: Progress = unwatched,
) -> BundleExport:
    """Write the evidence for what occurred in [start, end). `folders` adds your own checks."""
    who, checks, home = checked_name(who), _named_like_files(folders), folder_of(ledger)
    variables, bounds = inputs(checks, start, end, parameters), period(start, end)
    if os.fspath(out) in ("", "-"):
        raise BadInput("a bundle is a folder; name one")
    _refuse_pipes(attach)
    with (
        recording(ledger) as recorder,
        home.open(read_only=True) as log,
        staged(out, force=force, apart_from=home.path, folder=_is_ours) as draft,
    ):
        if not home.keys.can_sign():
            raise StoreUnavailable(f"a bundle is signed, and that takes {home.keys.key_path}")
        # In this order, so that `--as-of` the bundle's "now" finds its cut-off.
        began, note = log.now(), recorder.checkpoint()
        signed = Checkpoint.unverified(note)
        now, key = max(began, log.recorded_at(signed.size)), key_chain(log).at(signed.size)
        first, last, context, git = everything(signed.size)
        of_store, on_ledger = dict[str, list[dict[str, Any]]](), dict[str, Tally]()
        is_plain = with_content and not mask_secrets and not listed(repos)
        if bounds or attach or not is_plain:
            given = {"as_of": signed.size, "repos": repos, "attach": attach}
            with _bounded(ledger, progress, **given) as db:
                at = format_time(now)
                db.execute(f"CREATE OR REPLACE MACRO as_of_time() AS TIMESTAMPTZ '{at}'")
                keep_each(db, *_OF_CALLS, *_CLASSIFIED)
                selecting = partial(select, db, signed.size, variables, with_content)
                first, last, context, git = with_room(db, selecting)
                of_store = store_findings.findings(db)
                # Of a repository, a bundle has only what its records cite.
                if not is_plain or last - first + 1 + len(context) < signed.size:
                    on_ledger = tallies(db, checks, variables, progress)
        cover = Cover(
            origin=signed.origin,
            period_from=None if start is None else as_utc(start),
            period_to=None if end is None else as_utc(end),
            first_seq=first,
            last_seq=last,
            cutoff_seq=signed.size,
            now=now,
            with_content=with_content,
            mask_secrets=mask_secrets,
            parameters={name: variables[name] for name in variables if name not in bounds},
            exported_by=who or LocalMachine().os_user,
            versions={NAME: VERSION, "duckdb": duckdb.__version__, "pyarrow": pa.__version__},
        )
        _write_json(draft / COVER, cover.model_dump(mode="json"))
        _write_json(draft / GIT, git)
        copy_files(attach, draft / ATTACHED)
        (draft / "checkpoint").write_text(note, "utf-8")
        write_anchors(log, draft, signed.size)
        with drafted(home, log, draft, Held.of(cover, context), of_store, progress) as bundle:
            _refuse_if_overtaken(log, signed.size)
            drawn = redraws(ledger, log, cover, progress)
            findings, secrets = _write_evidence(
                bundle, str(key), checks, on_ledger, drawn, progress
            )
        manifest = home.keys.sign_note(log, _manifest(draft))
        (draft / "manifest").write_text(manifest, "utf-8")
        _refuse_if_overtaken(log, signed.size)
        path, sha256 = os.path.realpath(out), hashlib.sha256(manifest.encode()).hexdigest()
        gate = local_backend(recorder).gate
        seq = gate.record(
            ExportCreated,
            gate.account(who) | of_period(cover.period_from, cover.period_to),
            form="bundle",
            events=last - first + 1 + len(context),
            sha256=sha256,
            with_content=with_content,
            mask_secrets=mask_secrets or None,
            cutoff_seq=signed.size,
            path=path_text(path),
        )
    results = {one.check.name: str(one.on_ledger.result) for one in findings}
    differing = [one.check.name for one in findings if one.on_ledger != one.in_bundle]
    held = (last - first + 1, first, last, len(context), with_content, signed.size)
    return BundleExport(path, *held, results, differing, sha256, seq, secrets)


def _write_evidence(
    bundle: Draft,
    key: str,
    checks: list[Check],
    on_ledger: Mapping[str, Tally],
    drawn: list[Redraw],
    progress: Progress,
) -> tuple[list[Finding], int]:
    """From the bundle's rows alone, as an auditor would. So nothing withheld can get into it."""
    draft, cover = bundle.folder, bundle.cover
    bounds = period(cover.period_from, cover.period_to)
    with Tables(draft) as tables, _bounded(draft, progress, bundle=bundle) as db:
        # These come first, since only the checks need what is being found meanwhile.
        keep_each(db, *_OF_CALLS)
        populations = write_populations(db, draft, tables, bounds, progress)
        progress("Finding activities", 0, 1)
        _write_json(draft / store_findings.STORE, bundle.wait())
        with bundle.verified():
            keep_each(db, *_CLASSIFIED)
            findings = write_findings(
                db, draft, tables, checks, cover.variables, on_ledger, progress
            )
            trusted = with_room(db, lambda: write_scripts(db, draft, cover, checks))
            samples = with_room(db, lambda: write_samples(db, draft, drawn, findings))
            figures = with_room(db, lambda: read_figures(db, draft, cover))
        tables.wait()
    _write_json(draft / "checks" / "results.json", [one.as_json() for one in findings])
    _write_json(draft / "populations" / "counts.json", [one._asdict() for one in populations])
    (draft / "README.txt").write_text(readme(cover, trusted), "utf-8")
    page = report(cover, key, findings, populations, figures, samples, trusted)
    (draft / "report.html").write_text(page, "utf-8")
    (draft / "verify.py").write_bytes(files("queries.bundle").joinpath("verify.py").read_bytes())
    return findings, figures.secrets


@contextmanager
def _bounded(
    source: Location, progress: Progress, **terms: Any
) -> Iterator[duckdb.DuckDBPyConnection]:
    snapshot = Snapshot(source, without=["git_changes"], progress=progress, **terms)
    with snapshot.db as db:
        snapshot.define_all()
        pa.default_memory_pool().release_unused()
        [(more_bytes,)] = db.execute(_MORE_BYTES).fetchall()
        limit_memory(db, _ROOM, more_bytes)
        # Each thread would need room of its own.
        db.execute("SET threads = 1")
        try:
            with planned_quickly(db):
                yield db
        except duckdb.OperationalError as error:
            raise StoreUnavailable(f"cannot write the bundle: {error}") from None
        except duckdb.ConversionException as error:
            raise BadInput(f"a parameter cannot be used: {error}") from None


def _named_like_files(folders: Paths) -> list[Check]:
    checks = find_checks((), folders)
    for one in (one for one in checks if not _FILE_NAME.fullmatch(one.name)):
        raise BadInput(f"{one.name!r:.60}: in a bundle, a check's name is letters, digits and _.-")
    return checks


def _refuse_pipes(attach: Mapping[str, StrPath]) -> None:
    for path in attach.values():
        if path == "-" or Path(path).is_fifo():
            raise BadInput(f"{path}: a bundle keeps a copy of it, so save it as a file first")


def _is_ours(folder: Path) -> bool:
    """`--force` deletes what it replaces, and other programs write a bundle.json too."""
    try:
        manifest = verify.read(folder / "manifest", verify.NOTE_BYTES_MAX)
    except (verify.Failed, OSError):
        return False
    return is_bundle(folder) and manifest.startswith(verify.HEADER.encode())


def _refuse_if_overtaken(log: Log, cutoff_seq: int) -> None:
    """The bundle would disclose what has since been erased, or be signed by a key that it lacks."""
    refuse_if_erased_since(log, cutoff_seq)
    if key_chain(log).ranges[-1].seq > cutoff_seq:
        raise Refused("the key was rotated while the export ran; run it again", "rotated_since")


def _manifest(folder: Path) -> str:
    def line(path: Path) -> str:
        return f"{sha256_of(path)}  {path.relative_to(folder).as_posix()}\n"

    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    with ThreadPoolExecutor(_HASHING_THREADS) as threads:
        return f"{verify.HEADER}\n{''.join(threads.map(line, paths))}"


def _write_json(path: Path, value: Any) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")
