-- A row for each review of a call, and for each call drawn for review that started and has none.
CREATE VIEW reviews AS
WITH drawn AS (
    SELECT stream, call_id, capture
    FROM base.history
    WHERE action = 'audit' AND (data -> 'sampled') IS NOT NULL
        AND stream IN (SELECT stream FROM base.history WHERE type = 'call.started')
),
reviewed AS (
    FROM base.history WHERE type = 'call.reviewed'
)
SELECT
    call_id,                                       -- Joins to `tool_calls`, with `capture`
    capture,                                       -- enforced, or observed
    drawn.stream IS NOT NULL AS sampled,           -- Whether the policy's sampling drew it
    coalesce(data ->> 'verdict', 'due') AS status,  -- due, accepted or flagged
    data ->> 'of' AS reviewed,                     -- call or output
    seq,                                           -- The review's event
    actor AS reviewer,                             -- Who reviewed it
    occurred_at AS reviewed_at,                    -- When they did
    content ->> 'reason' AS reason                 -- What they said
FROM drawn
FULL JOIN reviewed USING (call_id, capture);
