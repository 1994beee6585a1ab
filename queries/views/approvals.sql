-- A row for each call that asked for approval, or got a verdict without asking.
-- Until a start uses it, the latest verdict stands.
CREATE VIEW approvals AS
WITH requests AS (
    SELECT
        stream,
        min(seq) AS seq,
        any_value(call_id) AS call_id,
        any_value(capture) AS capture,
        arg_min(session_id, turn) AS session_id,
        arg_min(tool, turn) AS tool,
        arg_min(occurred_at, turn) FILTER (action = 'require_approval') AS requested_at,
        coalesce(max((data ->> 'quorum')::INTEGER), 1) AS quorum,
        min((data ->> 'expires_at')::TIMESTAMPTZ) FILTER (type = 'call.decided') AS deadline
    FROM base.history
    WHERE action = 'require_approval' OR type LIKE 'approval.%'
    GROUP BY stream
),
votes AS (
    SELECT
        stream, turn, type, actor, occurred_at, quorum,
        (data ->> 'expires_at')::TIMESTAMPTZ AS expires_at,
        count(DISTINCT actor) FILTER (type = 'approval.granted')
            OVER (PARTITION BY stream ORDER BY turn) AS grants
    FROM base.history
    JOIN (SELECT stream, quorum FROM requests) USING (stream)
    WHERE type LIKE 'approval.%'
),
-- A grant is a verdict once it completes the quorum.
verdicts AS (
    FROM votes WHERE type != 'approval.granted' OR grants >= quorum
),
-- The first start whose latest verdict was a grant that had not expired.
uses AS (
    SELECT s.stream, min(s.turn) AS turn, arg_min(s.occurred_at, s.turn) AS used_at
    FROM (FROM base.history WHERE type = 'call.started') s
    ASOF JOIN verdicts v ON s.stream = v.stream AND s.turn > v.turn
    WHERE v.type = 'approval.granted' AND NOT coalesce(s.occurred_at >= v.expires_at, false)
    GROUP BY s.stream
),
standing AS (
    SELECT
        v.stream,
        list(actor ORDER BY v.turn) FILTER (type = 'approval.granted') AS granters,
        arg_max(type, v.turn) FILTER (decides OR type = 'approval.revoked') AS verdict,
        arg_max(actor, v.turn) AS latest_actor,
        arg_max(actor, v.turn) FILTER (decides) AS decided_by,
        arg_max_null(occurred_at, v.turn) FILTER (decides) AS decided_at,
        arg_max_null(expires_at, v.turn) FILTER (decides) AS granted_until
    FROM (SELECT *, type = 'approval.rejected' OR (type = 'approval.granted' AND grants >= quorum)
        AS decides FROM votes) v
    LEFT JOIN uses u USING (stream)
    WHERE u.turn IS NULL OR v.turn < u.turn
    GROUP BY v.stream
)
SELECT
    call_id AS approval_id,  -- The same as its call's id
    call_id,                 -- Joins to `tool_calls`, with `capture`
    capture,                 -- Only an enforced approval authorises anything
    seq,                     -- Its first event
    session_id,              -- The agent's session
    tool,                    -- The tool's name
    CASE
        WHEN uses.turn IS NOT NULL THEN 'used'
        WHEN verdict = 'approval.revoked' THEN 'revoked'
        WHEN verdict = 'approval.rejected' THEN 'rejected'
        WHEN coalesce(deadline, granted_until) <= as_of_time() THEN 'expired'
        WHEN verdict = 'approval.granted' THEN 'granted'
        ELSE 'pending'
    END AS status,           -- pending, granted, rejected, expired, revoked or used
    requested_at,            -- NULL if no request is recorded
    quorum,                  -- How many different people must grant it
    coalesce(granters, []) AS granted_by,  -- Who has, in order
    decided_by,              -- Who rejected it, or completed its quorum
    decided_at,              -- When they did
    coalesce(deadline, granted_until) AS expires_at,  -- From when it can no longer be used
    CASE verdict WHEN 'approval.revoked' THEN latest_actor END AS revoked_by,  -- Who revoked it
    used_at                  -- When the call started under it
FROM requests
LEFT JOIN standing USING (stream)
LEFT JOIN uses USING (stream);
