-- Every call that ran was allowed first, or held a grant that was still good.
SELECT
    call_id, capture, seq, occurred_at, actor, tool,
    CASE
        WHEN action = 'deny' THEN 'it ran though it was denied'
        WHEN verdict = 'rejected' THEN 'it ran though it was rejected'
        WHEN action IS NULL AND NOT decision_unrecorded THEN 'it ran with no decision before it'
        WHEN action IS DISTINCT FROM 'require_approval' THEN NULL
        WHEN verdict IS NULL THEN 'it needed approval, and had none when it ran'
        WHEN granters < quorum THEN format('{} of the {} people needed had granted it', granters, quorum)
        -- A receipt alone does not say when the call began.
        WHEN NOT started THEN NULL
        WHEN verdict = 'revoked' THEN 'its approval had been revoked'
        WHEN occurred_at >= expires_at THEN 'its approval had expired'
    END AS exception,
    CASE
        WHEN action IS NULL THEN 'its log records no decision'
        WHEN occurred_at IS NULL THEN 'its time is not recorded'
        WHEN capture = 'inferred' THEN 'its approval is only inferred from its having run'
        WHEN verdict = 'revoked' OR occurred_at >= expires_at
            THEN if(action = 'require_approval', 'no start shows that it began in time', NULL)
    END AS untestable
FROM executions
WHERE in_period(occurred_at);
