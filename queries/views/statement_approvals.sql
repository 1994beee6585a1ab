-- A row for each approval of a statement. A later revocation of any of its references drops it.
CREATE VIEW statement_approvals AS
WITH approved AS (
    SELECT *, (data -> 'references')::VARCHAR[] AS refs
    FROM base.history
    WHERE type = 'statement.approved'
),
dropped AS (
    SELECT a.seq, min(r.seq) AS dropped_seq
    FROM approved a
    JOIN base.history r ON r.type = 'trust.revoked' AND r.seq > a.seq
        AND list_has_any(a.refs, (r.data -> 'references')::VARCHAR[])
    GROUP BY a.seq
)
SELECT
    seq,                                              -- Its event
    capture,                                          -- enforced
    data ->> 'entry' AS entry,                        -- Whose statement it is
    data ->> 'statement_digest' AS statement_digest,  -- Joins to `statements`
    data ->> 'artifact_digest' AS artifact_digest,    -- The code that it covers
    refs AS reference_names,                          -- What it can be revoked by
    actor AS approved_by,                             -- Who approved it
    os_user,                                          -- The account that ran the command
    occurred_at AS approved_at,                       -- When they did
    (data -> 'overrides')::BIGINT[] AS overrides,     -- The revocations that it overrides, by seq
    CASE WHEN dropped_seq IS NULL THEN 'standing' ELSE 'dropped' END AS status,  -- standing or dropped
    dropped_seq,                                      -- The revocation that dropped it
    content ->> 'reason' AS reason,                   -- What the approver said
    (data ->> 'statement')::JSON AS statement         -- The whole of it, as JSON
FROM approved
LEFT JOIN dropped USING (seq);
