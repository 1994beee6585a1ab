-- A row for each freeze. It denies every call in its scope that does more than read.
CREATE VIEW freezes AS
WITH declared AS (
    SELECT *, data ->> 'name' AS name FROM base.history WHERE type = 'freeze.declared'
),
lifted AS (
    SELECT seq, actor, occurred_at, data ->> 'name' AS name
    FROM base.history
    WHERE type = 'freeze.lifted'
)
SELECT
    d.name,                                   -- Unique among the freezes in force
    d.seq,                                    -- The declaration
    l.seq AS until_seq,                       -- Its lifting; NULL while in force
    capture,                                  -- enforced
    d.occurred_at AS declared_at,             -- When it began
    d.actor AS declared_by,                   -- Who declared it
    content ->> 'reason' AS reason,           -- Why
    (data -> 'paths')::VARCHAR[] AS paths,    -- What it covers; NULL for everything
    (data -> 'agents')::VARCHAR[] AS agents,  -- Whom it stops; NULL for every agent
    (data -> 'tools')::VARCHAR[] AS tools,    -- Which tools it stops; NULL for all
    l.occurred_at AS lifted_at,               -- When it ended
    l.actor AS lifted_by                      -- Who lifted it
FROM declared d
ASOF LEFT JOIN lifted l ON d.name = l.name AND d.seq < l.seq;
