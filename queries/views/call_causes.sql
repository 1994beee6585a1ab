-- A row for each message that led to a call: the one that it names, and all behind that one,
-- through merges, tool results and sub-agents.
CREATE VIEW call_causes AS
WITH RECURSIVE nodes AS (
    SELECT capture, id, call_id, caused_by, data ->> 'parent_call_id' AS parent_call_id
    FROM base.history
    WHERE type IN ('call.requested', 'call.decided', 'message.admitted')
),
edges AS (
    SELECT capture, id, unnest(caused_by) AS cause FROM nodes
    UNION
    SELECT child.capture, child.id, parent.id
    FROM nodes child
    JOIN nodes parent ON parent.capture = child.capture AND parent.call_id = child.parent_call_id
),
-- UNION drops what it has seen, so a loop in hearsay ends.
reached AS (
    SELECT capture, call_id, cause, true AS direct
    FROM nodes JOIN edges USING (capture, id)
    WHERE call_id IS NOT NULL
    UNION
    SELECT r.capture, r.call_id, e.cause, false
    FROM reached r
    JOIN edges e ON e.capture = r.capture AND e.id = r.cause
)
SELECT
    r.call_id,                                      -- Joins to `tool_calls`, with `capture`
    r.capture,                                      -- The same for the call and the message
    data ->> 'message_id' AS message_id,            -- Joins to `admissions`, with `capture`
    data ->> 'origin' AS origin,                    -- Who produced the message
    data ->> 'authority_class' AS authority_class,  -- Its authority
    bool_or(direct) AS direct                       -- Whether the call names it itself
FROM reached r
JOIN base.history m ON m.capture = r.capture AND m.id = r.cause AND m.type = 'message.admitted'
GROUP BY ALL;
