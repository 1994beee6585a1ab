"""Which of the ledger's events a bundle holds, and what its checks need from Git."""

from array import array
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from ledger.errors import naming
from queries.check_runner import Check
from queries.rows import fetched
from queries.sql_files import Variables, mistakes_named, rows_of, variables_set

_RANGE = """SELECT coalesce(min(seq), 1), coalesce(max(seq), 0)
    FROM base.mirror WHERE in_period(occurred_at)"""
# Apart from `context.sql`, since all the joins of one statement hold their memory at once.
_PARTS = {
    "runs": "SELECT seq, occurred_at, conversation FROM executions",
    "steps": "SELECT * EXCLUDE source FROM base.flow_steps",
    "mentioned": "SELECT first_seq, prompt_seq FROM base.mentions WHERE in_period(occurred_at)",
}
_CITED = """CREATE OR REPLACE TEMP TABLE cited AS
    SELECT DISTINCT git_commit, cited, role = 'policy' AS is_policy FROM base.citations
    WHERE ($with_content OR role = 'policy')
        AND (seq BETWEEN $first_seq AND $last_seq OR seq IN (FROM context))"""
# No message, author or local path: any of them could repeat content that is withheld or erased.
_GIT = {
    "git_commits": """SELECT git_commit, 'repository ' || dense_rank() OVER (ORDER BY repo) AS repo
        FROM base.git_commits
        WHERE git_commit IN (SELECT git_commit FROM cited) OR git_commit IN (
            SELECT c.git_commit FROM base.resolved JOIN base.git_commits c
                ON left(c.git_commit, 4) = left(recorded, 4) AND c.git_commit ^@ recorded)
        ORDER BY ALL""",
    "git_files": "FROM base.git_files SEMI JOIN cited USING (git_commit, cited) ORDER BY ALL",
    "git_blobs": """SELECT blob, size, sha256, CASE WHEN bool_or(is_policy) THEN text END AS text
        FROM base.git_blobs JOIN base.git_files USING (blob) JOIN cited USING (git_commit, cited)
        GROUP BY blob, size, sha256, text ORDER BY ALL""",
}
_AGENT_COMMITS = """SELECT item_id AS git_commit, occurred_at::VARCHAR AS authored_at, agents,
    session_ids FROM ({}) ORDER BY ALL"""
# Without its call, an outside row that may be of the period would seem to have none. One call for
# each tool goes too, since the check learns from the matches which tools to test.
_MATCHED = """INSERT INTO context
    WITH items AS (
        SELECT p.*, in_period(a.occurred_at) AND a.row IS NOT NULL AS may_be_within
        FROM paired p LEFT JOIN base.attached_rows a ON item_id = a.source || ' row ' || a.row
    ),
    needed AS (
        SELECT seq FROM items
        WHERE value IN (SELECT value FROM items WHERE may_be_within OR in_period(occurred_at))
        UNION SELECT min(seq) FROM items WHERE item_id != capture || ' ' || call_id GROUP BY tool
    )
    SELECT seq FROM base.mirror
    WHERE stream IN (SELECT stream FROM base.mirror SEMI JOIN needed USING (seq))
        AND seq NOT BETWEEN $first_seq AND $last_seq AND seq NOT IN (FROM context)"""


class Selection(NamedTuple):
    first_seq: int
    last_seq: int
    context: Sequence[int]
    git: dict[str, list[dict[str, Any]]]


def everything(cutoff_seq: int) -> Selection:
    """What `select` gives with no period and no repository."""
    return Selection(1, cutoff_seq, (), {name: [] for name in (*_GIT, "agent_commits")})


def select(
    db: DuckDBPyConnection, cutoff_seq: int, variables: Variables, with_content: bool
) -> Selection:
    with variables_set(db, variables):
        [(first, last)] = db.execute(_RANGE).fetchall()
        bounds = {"first_seq": first, "last_seq": last}
        db.execute("CREATE OR REPLACE TEMP TABLE context (seq BIGINT)")
        if (first, last) != (1, cutoff_seq):
            needed = files("queries.bundle").joinpath("context.sql").read_text("utf-8")
            for name, query in _PARTS.items():
                db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")
            db.execute(f"INSERT INTO context {needed}", bounds)
            db.execute("".join(f"DROP TABLE temp.{name};" for name in _PARTS))
        # Which session wrote a commit's lines tells of that session's content.
        agent_commits = _agent_commits(db) if with_content else []
    if (first, last) != (1, cutoff_seq) and db.execute("FROM base.attachments").fetchall():
        _add_matched_calls(db, variables, bounds)
    db.execute(_CITED, bounds | {"with_content": with_content})
    git = {name: list(rows_of(db.sql(query))) for name, query in _GIT.items()}
    git["agent_commits"] = agent_commits
    context = array("q", (seq for (seq,) in fetched(db.execute("FROM context ORDER BY seq"))))
    return Selection(first, last, context, git)


def _agent_commits(db: DuckDBPyConnection) -> list[dict[str, Any]]:
    if not db.execute("FROM base.git_commits LIMIT 1").fetchall():
        return []
    return list(rows_of(db.sql(_AGENT_COMMITS.format(_check("commit_coverage")))))


def _add_matched_calls(
    db: DuckDBPyConnection, variables: Variables, bounds: dict[str, int]
) -> None:
    timeless = {name: value for name, value in variables.items() if not name.startswith("period_")}
    with variables_set(db, timeless), naming("source_reconciliation"), mistakes_named():
        db.execute(f"CREATE OR REPLACE TEMP TABLE paired AS {_check('source_reconciliation')}")
    with variables_set(db, variables):
        db.execute(_MATCHED, bounds)
    db.execute("DROP TABLE paired")


def _check(name: str) -> str:
    return Check(name, files("queries").joinpath(f"checks/{name}.sql").read_text("utf-8")).select
