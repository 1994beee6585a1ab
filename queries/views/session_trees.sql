-- A row for each session that delegated to another, or was delegated to. Any other is its own root.
CREATE VIEW session_trees AS
WITH RECURSIVE nodes AS NOT MATERIALIZED (
    SELECT capture, id, call_id, session_id, caused_by
    FROM base.mirror
    WHERE type IN ('call.requested', 'call.decided', 'message.admitted') AND session_id IS NOT NULL
),
links AS (
    SELECT capture, child.session_id AS one, parent.session_id AS other
    FROM (SELECT capture, session_id, unnest(caused_by) AS id FROM nodes) child
    JOIN nodes parent USING (capture, id)
    UNION
    SELECT capture, child.session_id, parent.session_id
    FROM (SELECT capture, session_id, parent_call_id AS call_id FROM base.parents) child
    JOIN nodes parent USING (capture, call_id)
),
pairs AS MATERIALIZED (
    FROM links WHERE one != other UNION SELECT capture, other, one FROM links WHERE one != other
),
-- Numbered by name, since with a key of two parts DuckDB may join on `capture` alone first.
numbered AS MATERIALIZED (
    SELECT *, row_number() OVER (ORDER BY capture, session_id) AS node
    FROM (SELECT DISTINCT capture, one AS session_id FROM pairs)
),
edges AS MATERIALIZED (
    SELECT DISTINCT one, s.node AS other
    FROM (
        SELECT p.capture, node AS one, other
        FROM pairs p JOIN numbered s ON s.capture = p.capture AND s.session_id = p.one
    ) p
    JOIN numbered s ON s.capture = p.capture AND s.session_id = p.other
),
-- Each session takes the least root among its neighbours, until none changes. Those that already
-- share a root take a new one together, or a chain would need a round for each of its links.
rooted (node, root) USING KEY (node) AS (
    SELECT node, node FROM numbered
    UNION ALL
    SELECT node, min(offered.root)
    FROM (
        SELECT unnest([e.other, neighbour.root]) AS node, r.root
        FROM rooted r
        JOIN edges e ON e.one = r.node
        JOIN recurring.rooted neighbour ON neighbour.node = e.other
        UNION ALL
        SELECT member.node, r.root FROM rooted r JOIN recurring.rooted member ON member.root = r.node
        UNION ALL
        SELECT r.node, further.root FROM rooted r JOIN recurring.rooted further ON further.node = r.root
    ) offered
    JOIN recurring.rooted known USING (node)
    WHERE offered.root < known.root
    GROUP BY ALL
)
SELECT
    s.session_id,                       -- The session
    s.capture,                          -- Sessions are linked only within a capture
    top.session_id AS root_session_id   -- The same for the whole tree: its first session by name
FROM rooted
JOIN numbered s USING (node)
JOIN numbered top ON top.node = root;
