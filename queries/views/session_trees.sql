-- A row for each session that delegated to another, or was delegated to. Any other is its own root.
CREATE VIEW session_trees AS
WITH RECURSIVE nodes AS NOT MATERIALIZED (
    SELECT capture, id, call_id, session_id, caused_by, data
    FROM base.mirror
    WHERE type IN ('call.requested', 'call.decided', 'message.admitted') AND session_id IS NOT NULL
),
links AS (
    SELECT capture, child.session_id AS one, parent.session_id AS other
    FROM (SELECT capture, session_id, unnest(caused_by) AS id FROM nodes) child
    JOIN nodes parent USING (capture, id)
    UNION
    SELECT capture, child.session_id, parent.session_id
    FROM (
        SELECT capture, session_id, data ->> 'parent_call_id' AS call_id
        FROM nodes WHERE contains(data, '"parent_call_id"')
    ) child
    JOIN nodes parent USING (capture, call_id)
),
edges AS (
    FROM links WHERE one != other UNION SELECT capture, other, one FROM links WHERE one != other
),
-- Each session takes the least name among its neighbours, until none changes.
named (capture, session_id, root) USING KEY (capture, session_id) AS (
    SELECT DISTINCT capture, one, one FROM edges
    UNION ALL
    SELECT e.capture, e.other, min(n.root)
    FROM named n
    JOIN edges e ON e.capture = n.capture AND e.one = n.session_id
    JOIN recurring.named known ON known.capture = e.capture AND known.session_id = e.other
    WHERE n.root < known.root
    GROUP BY ALL
)
SELECT
    session_id,              -- The session
    capture,                 -- Sessions are linked only within a capture
    root AS root_session_id  -- The same for the whole tree: its first session by name
FROM named;
