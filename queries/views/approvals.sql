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
        arg_min(occurred_at, turn) FILTER (action = 'require_approval') AS requested_at
    FROM base.history
    WHERE action = 'require_approval' OR type LIKE 'approval.%'
    GROUP BY stream
),
verdicts AS (
    SELECT stream, turn, type, actor, occurred_at, (data ->> 'expires_at')::TIMESTAMPTZ AS expires_at
    FROM base.history
    WHERE type LIKE 'approval.%'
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
        arg_max(type, v.turn) AS verdict,
        arg_max(actor, v.turn) AS latest_actor,
        arg_max(actor, v.turn) FILTER (type != 'approval.revoked') AS decided_by,
        arg_max_null(occurred_at, v.turn) FILTER (type != 'approval.revoked') AS decided_at,
        arg_max_null(expires_at, v.turn) FILTER (type != 'approval.revoked') AS expires_at
    FROM verdicts v
    LEFT JOIN uses u USING (stream)
    WHERE u.turn IS NULL OR v.turn < u.turn
    GROUP BY v.stream
)
SELECT
    call_id AS approval_id,  -- For an observed approval, its call's id
    call_id,                 -- Joins to `tool_calls`, with `capture`
    capture,                 -- An observed approval authorises nothing here
    seq,                     -- Its first event
    session_id,              -- The agent's session
    tool,                    -- The tool's name
    CASE
        WHEN uses.turn IS NOT NULL THEN 'used'
        WHEN verdict = 'approval.revoked' THEN 'revoked'
        WHEN verdict = 'approval.rejected' THEN 'rejected'
        WHEN expires_at <= as_of_time() THEN 'expired'
        WHEN verdict = 'approval.granted' THEN 'granted'
        ELSE 'pending'
    END AS status,           -- pending, granted, rejected, expired, revoked or used
    requested_at,            -- NULL if no request is recorded
    decided_by,              -- Who granted or rejected it
    decided_at,              -- When they did
    expires_at,              -- From when it can no longer be used
    CASE verdict WHEN 'approval.revoked' THEN latest_actor END AS revoked_by,  -- Who revoked it
    used_at                  -- When the call started under it
FROM requests
LEFT JOIN standing USING (stream)
LEFT JOIN uses USING (stream);
