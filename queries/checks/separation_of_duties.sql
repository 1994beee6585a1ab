-- Each approver was a person other than the agent and whoever it acted for, and no call ran short
-- of its quorum. A grant that the policy let someone give themselves is left alone.
WITH grants AS (
    SELECT call_id, capture, seq, occurred_at, actor AS approver, actor_kind, on_behalf_of,
        (data -> 'self_approved_under') IS NOT NULL AS permitted
    FROM base.history
    WHERE type = 'approval.granted' AND in_period(occurred_at)
),
-- Everyone whom any of the call's own events names as its agent, or as whom that acted for.
parties AS (
    SELECT call_id, capture,
        list(DISTINCT person(actor)) AS agents,
        list(DISTINCT person(on_behalf_of)) FILTER (on_behalf_of IS NOT NULL) AS principals
    FROM base.history
    SEMI JOIN grants USING (call_id, capture)
    WHERE type IN ('call.requested', 'call.decided', 'call.started')
    GROUP BY ALL
),
short AS (
    SELECT DISTINCT verdict_seq AS seq FROM executions WHERE granters < quorum
)
SELECT
    call_id, capture, seq, occurred_at, approver,
    CASE
        WHEN approver = 'unknown' THEN NULL
        -- A sub-agent is named parent/own, and neither is independent of the other.
        WHEN list_bool_or([inside(a, person(approver)) OR inside(person(approver), a) FOR a IN agents])
            THEN 'the agent approved its own call'
        WHEN person(approver) IN principals AND NOT permitted
            THEN 'the person whom the agent acted for approved it'
        WHEN actor_kind = 'agent' THEN 'an agent approved it'
        WHEN short.seq IS NOT NULL THEN 'it ran with fewer people than its quorum'
    END AS exception,
    CASE
        WHEN approver = 'unknown' THEN 'the approver is not recorded'
        WHEN agents IS NULL THEN 'the request is not recorded'
        WHEN principals IS NULL THEN 'whom the agent acted for is not recorded'
    END AS untestable
FROM grants
LEFT JOIN parties USING (call_id, capture)
LEFT JOIN short USING (seq);
