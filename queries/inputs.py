"""What the views read besides the mirror, and Python must supply.

Each function imports its own modules, since most queries read none of these tables and pyarrow
alone takes longer to import than they take to run.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from duckdb import DuckDBPyConnection

from ledger.log.store import Store
from ledger.util.files import StrPath
from ledger.util.progress import Progress
from queries.definitions import Definition
from queries.lazy_tables import lazy_table
from queries.sql_files import load

if TYPE_CHECKING:
    import pyarrow as pa

    from queries.bundle.source import Bundle

_CITED = """SELECT DISTINCT repo, git_commit, cited
    FROM base.citations JOIN base.git_commits USING (git_commit) WHERE cited IS NOT NULL"""
_of_python = partial(Definition, needs_python=True)


@dataclass
class Inputs:
    folder: Store
    bundle: "Bundle | None"
    size: int
    last: int
    repos: list[StrPath]
    checkpoints: Sequence[str]
    reconnect: Callable[[Progress], AbstractContextManager[DuckDBPyConnection]]
    """Another connection to the same events."""
    read: "Mapping[str, pa.Table]" = field(default_factory=dict)
    """The tables of `base` that have been read already."""

    def before_views(self) -> list[Definition]:
        findings = ("base.verification", "base.replays", "base.erased_copies", "base.held")
        outside = ("git_commits", "spans", "agent_commits")
        return [
            Definition(("base.bundle", "base.erased", "base.withheld"), self._of_bundle),
            _of_python(("base.activities", "base.secrets"), self._derived),
            _of_python(findings, self._findings),
            _of_python(("base.checkouts",), self._checkouts),
            _of_python(("base.traced_commits",), self._traced_commits),
            *(_of_python((f"base.{name}",), partial(self._outside, name)) for name in outside),
        ]

    def changes(self) -> Definition:
        return _of_python(("base.git_changes",), partial(self._outside, "git_changes"))

    def cited_files(self, wanted: bool) -> Definition:
        """It queries the log, so it comes after the views in `base`."""
        create = partial(self._cited_files, wanted and bool(self.repos))
        return _of_python(("base.git_files", "base.git_blobs"), create, reads=_CITED)

    def _of_bundle(self, db: DuckDBPyConnection) -> None:
        """What the views and checks need to know of the bundle that they read, if they read one."""
        db.execute("CREATE TABLE base.bundle (cover VARCHAR)")
        db.execute("CREATE TABLE base.erased (seq BIGINT)")
        withheld = "false"
        if bundle := self.bundle:
            import pyarrow as pa

            db.execute("INSERT INTO base.bundle VALUES (?)", [bundle.cover.model_dump_json()])
            if not bundle.cover.with_content:
                erased = pa.table({"seq": pa.array(bundle.erased(), pa.int64())})
                db.from_arrow(erased).insert_into("base.erased")
                withheld = "event NOT IN (FROM base.erased)"
        db.execute(f"CREATE MACRO base.withheld(event) AS {withheld}")

    def _derived(self, db: DuckDBPyConnection) -> None:
        from queries.derived import declare_derived

        declare_derived(db, self.bundle or self.folder, self.size)

    def _findings(self, db: DuckDBPyConnection) -> None:
        from queries.store_findings import declare_findings

        declare_findings(db, self.bundle or self.folder, self.checkpoints, self.repos)

    def _checkouts(self, db: DuckDBPyConnection) -> None:
        import pyarrow as pa

        from ledger.machine.git_state import find_root

        roots = [find_root(os.path.realpath(repo)) for repo in self.repos]
        names = [os.fsencode(root).decode(errors="replace") for root in roots if root]
        load(db, "base.checkouts", pa.table({"root": pa.array(names, pa.string())}))

    def _traced_commits(self, db: DuckDBPyConnection) -> None:
        from queries.git import SOURCES

        folders = [str(Path(repo).absolute()) for repo in self.repos]

        def build(progress: Progress) -> "pa.Table":
            if not (folders and self.last):
                return SOURCES.empty_table()
            from queries.attribution.records import READS, ROOM, read_records
            from queries.attribution.sources import sources_table
            from queries.memory import in_little_memory

            # `db` is in the middle of the query that wants the table.
            with self.reconnect(progress) as own:
                records = in_little_memory(own, READS, lambda: read_records(own), ROOM)
            return sources_table(records, folders, progress)

        lazy_table(db, "traced_commits", SOURCES, build, "commit_sources|traced_commits")

    def _outside(self, name: str, db: DuckDBPyConnection) -> None:
        from queries.git import AGENT_COMMITS, COMMITS, read_changes

        if name in self.read:
            table = self.read[name]
        elif name == "git_changes":
            table = read_changes(self.repos)
        elif name == "spans":
            from queries.traces import SPANS

            table = SPANS.empty_table()
        else:
            table = (COMMITS if name == "git_commits" else AGENT_COMMITS).empty_table()
        load(db, f"base.{name}", table)

    def _cited_files(self, wanted: bool, db: DuckDBPyConnection) -> None:
        from queries.git_files import Citation, read_files

        if "git_files" in self.read:
            files, blobs = self.read["git_files"], self.read["git_blobs"]
        else:
            cited = db.execute(_CITED).fetchall() if wanted else ()
            files, blobs = read_files(map(Citation._make, cited))
        load(db, "base.git_files", files)
        load(db, "base.git_blobs", blobs)


def read_given(repos: list[StrPath], traces: list[StrPath]) -> "dict[str, pa.Table]":
    """Whatever the query, so that a wrong path is always refused."""
    if not (repos or traces):
        return {}
    from queries.git import read_commits
    from queries.traces import read_spans

    return {"git_commits": read_commits(repos), "spans": read_spans(traces)}
