-- A row for each link between a call and a commit. A commit that no given repository has stays.
CREATE VIEW call_commits AS
WITH links AS (
    SELECT call_id, capture, git_commit AS recorded, 'ran_at' AS relation
    FROM base.mirror
    WHERE call_id IS NOT NULL AND git_commit IS NOT NULL
        AND type NOT LIKE 'approval.%' AND type != 'call.refused'
    UNION
    SELECT call_id, capture, data ->> 'commit', 'created'
    FROM base.mirror
    WHERE type = 'commit.created'
    UNION
    SELECT call_id, capture, unnest((data -> 'evidence_commits')::VARCHAR[]), 'evidence'
    FROM base.mirror
    WHERE type = 'call.decided'
)
SELECT
    call_id,                                      -- Joins to `tool_calls`, with `capture`
    capture,                                      -- enforced, observed, imported or inferred
    coalesce(git_commit, recorded) AS git_commit,  -- In full if a repository has it, else as recorded
    relation,                                     -- ran_at, created or evidence
    max(recorded) AS recorded_commit,             -- The hash as the log has it
    resolution                                    -- found, missing or ambiguous; NULL with no `--repo`
FROM links
LEFT JOIN base.resolved USING (recorded)
GROUP BY ALL;
