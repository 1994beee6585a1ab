"""The questions that the demo answers from its own ledger."""

import shlex
from textwrap import dedent, indent

import projections
import queries
from ledger_app.cli.options import Format
from ledger_app.cli.query import print_query
from ledger_app.demo import Demo

QUESTIONS = {
    "What ran?": """
        SELECT actor, count(*) AS calls, count(*) FILTER (outcome = 'ok') AS ok,
               count(*) FILTER (outcome IN ('rejected', 'denied')) AS refused
        FROM tool_calls GROUP BY actor ORDER BY actor""",
    "What were the coding agents refused?": """
        SELECT actor, outcome, coalesce(args ->> 'command', args ->> 'cmd') AS command
        FROM tool_calls
        WHERE capture = 'imported' AND outcome IN ('rejected', 'denied') ORDER BY seq""",
    "Which prompt led to which commit?": """
        SELECT p.text AS prompt, left(g.git_commit, 10) AS commit, g.path
        FROM call_commits JOIN git_changes g USING (git_commit)
        JOIN tool_calls USING (call_id, capture) JOIN admissions p USING (message_id, capture)
        WHERE relation = 'created' ORDER BY p.seq""",
    "Which calls failed, at which commit and in which trace?": """
        SELECT tool, left(git_commit, 10) AS commit, trace_id, status_message
        FROM tool_calls JOIN spans USING (trace_id, span_id)
        WHERE outcome = 'error' ORDER BY seq LIMIT 3""",
    "What did the gate stop?": """
        SELECT r.actor, step, reason, tool, attempted -> 'args' AS instead_of_approved
        FROM refusals r JOIN tool_calls USING (call_id, capture) ORDER BY r.seq""",
    "Who asked for each governed call?": """
        SELECT tool, action, origin, authority_class, text
        FROM tool_calls c JOIN admissions USING (message_id, capture)
        WHERE capture = 'enforced' ORDER BY c.seq""",
    "Where do approvals stand?": """
        SELECT status, count(*) AS approvals FROM approvals GROUP BY status ORDER BY status""",
}


def show(demo: Demo) -> None:
    with queries.connect(demo.ledger, repos=demo.repo, traces=demo.traces) as db:
        for question, query in QUESTIONS.items():
            print(f"\n{question}\n{indent(dedent(query), '    ')}\n")
            print_query(db, query, Format.TABLE)
    verified = projections.verify(demo.ledger)
    print(
        f"\nVerified: {verified.events:,} events, {verified.signed:,} signed, root {verified.root}"
    )
    options = shlex.join(["--ledger", demo.ledger, "--repo", demo.repo, "--traces", demo.traces])
    print(f'\nAsk your own:\n    ledger sql {options} "FROM tool_calls LIMIT 5"')
