-- Each approval was used once at most, and before it expired. One with no expiry never expires.
WITH uses AS (
    SELECT *, row_number() OVER (PARTITION BY verdict_seq ORDER BY occurred_at, seq) AS use_number
    FROM executions
    WHERE verdict = 'granted'
)
SELECT
    call_id, capture, seq, occurred_at, actor, tool, expires_at, use_number,
    CASE
        WHEN use_number > 1 THEN 'its approval had been used already'
        WHEN started AND occurred_at >= expires_at THEN 'its approval had expired'
    END AS exception,
    CASE
        WHEN occurred_at IS NULL THEN 'its time is not recorded'
        WHEN NOT started THEN 'no start is recorded, so not when or how often it ran'
    END AS untestable
FROM uses
WHERE in_period(occurred_at);
