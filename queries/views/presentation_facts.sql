-- A row for each fact in the latest publication of each view, whether or not it is approved.
CREATE VIEW presentation_facts AS
WITH latest AS (
    FROM base.history
    WHERE type = 'facts.published'
    QUALIFY seq = max(seq) OVER (PARTITION BY capture, data ->> 'projection', data ->> 'view')
),
facts AS (
    SELECT *, unnest((data ->> 'facts')::JSON -> '$[*]') AS fact FROM latest
)
SELECT
    data ->> 'projection' AS projection,  -- The kind of view, such as mcp/tools
    data ->> 'view' AS view,              -- Its stable name
    fact ->> 'service' AS service,        -- Whose fact it is
    fact ->> 'operation' AS operation,    -- Such as a tool's name
    fact -> 'value' AS value,             -- What is presented, as JSON
    capture,                              -- An observed fact is in no statement
    seq,                                  -- The publication
    occurred_at AS published_at           -- When that was
FROM facts;
