-- Lead: someone answered 20 or more risky requests, granted 98% or more of them, and took a median
-- of under 5 seconds to answer: from when they were first shown it, or else from the request.
-- A row is an approver.
WITH answers AS (
    SELECT call_id, capture, seq, turn, actor, occurred_at, type = 'approval.granted' AS granted
    FROM base.history
    WHERE type IN ('approval.granted', 'approval.rejected') AND in_period(occurred_at)
),
requests AS (
    SELECT call_id, capture, turn, occurred_at, data ->> 'risk_level' AS risk_level
    FROM base.history
    WHERE action = 'require_approval'
),
shown AS (
    SELECT approval_id, capture, person(shown_to) AS viewer, min(seq) AS seq, min(shown_at) AS shown_at
    FROM showings
    GROUP BY ALL
),
approvers AS (
    SELECT
        person(actor) AS approver, a.capture, count(*) AS answers,
        round(avg(granted::INTEGER), 4) AS granted_share,
        median(epoch(a.occurred_at) - epoch(coalesce(shown_at, r.occurred_at))) AS median_seconds,
        count(*) FILTER (a.occurred_at IS NULL OR r.occurred_at IS NULL) AS untimed
    FROM answers a
    ASOF LEFT JOIN requests r ON r.call_id = a.call_id AND r.capture = a.capture AND a.turn > r.turn
    LEFT JOIN shown s
        ON s.approval_id = a.call_id AND s.capture = a.capture AND viewer = person(actor) AND s.seq < a.seq
    -- A request that states no risk was still risky enough to ask about.
    WHERE coalesce(risk_level, 'unknown') NOT IN ('low', 'medium')
    GROUP BY ALL
)
SELECT
    approver, capture, answers, granted_share, median_seconds,
    CASE WHEN approver != 'unknown' AND answers >= 20 AND granted_share >= 0.98 AND median_seconds < 5
        THEN 'grants nearly everything within seconds' END AS exception,
    CASE
        WHEN approver = 'unknown' THEN 'the approver is not recorded'
        WHEN untimed > 0 THEN 'the time of a request is not recorded'
    END AS untestable
FROM approvers;
