-- A row for each Git commit that holds protected files as they were before a call changed them.
CREATE VIEW snapshots AS
WITH rollbacks AS (
    SELECT
        stream,
        data ->> 'commit' AS restored,
        arg_max(actor, seq) AS rolled_back_by,
        max(occurred_at) AS rolled_back_at,
        arg_max_null(data ->> 'replaced_commit', seq) AS replaced_commit
    FROM base.history
    WHERE type = 'snapshot.restored'
    GROUP BY ALL
)
SELECT
    seq,                                        -- Its event
    call_id,                                    -- Joins to `tool_calls`, with `capture`
    capture,                                    -- enforced
    occurred_at AS taken_at,                    -- When the call started
    data ->> 'commit' AS snapshot_commit,       -- Kept under `refs/ledger/snapshots/`
    content ->> 'repo' AS repo,                 -- The repository that holds it
    (content -> 'paths')::VARCHAR[] AS paths,   -- From the repository's root
    rolled_back_by,                             -- Who last put the files back
    rolled_back_at,                             -- When they did
    replaced_commit                             -- A snapshot of what that rollback overwrote
FROM base.history h
LEFT JOIN rollbacks r ON r.stream = h.stream AND r.restored = (h.data ->> 'commit')
WHERE type = 'snapshot.taken';
