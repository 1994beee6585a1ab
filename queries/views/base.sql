-- What the other views share. base.mirror is the log, up to --as-of.

-- Each hash that the log mentions, and the commit that the given repositories have for it.
-- A short hash that fits two commits resolves to neither.
CREATE TABLE base.resolved AS
WITH mentioned AS (
    SELECT git_commit AS recorded FROM base.mirror
    UNION
    SELECT data ->> 'commit' FROM base.mirror WHERE type = 'commit.created'
    UNION
    SELECT unnest((data -> 'evidence_commits')::VARCHAR[]) FROM base.mirror
    WHERE type = 'call.decided'
)
SELECT
    recorded,
    CASE count(c.git_commit) WHEN 1 THEN min(c.git_commit) END AS git_commit,
    CASE count(c.git_commit) WHEN 0 THEN 'missing' WHEN 1 THEN 'found' ELSE 'ambiguous' END
        AS resolution
FROM mentioned
LEFT JOIN git_commits c
    ON left(c.git_commit, 4) = left(recorded, 4) AND starts_with(c.git_commit, recorded)
WHERE base.has_repos() AND recorded IS NOT NULL
GROUP BY recorded;

-- The log with full hashes, and with `turn`, which orders the events of one stream: enforced
-- ones by seq, hearsay by its own time (unknown last) and then by seq.
CREATE VIEW base.history AS
SELECT
    m.* REPLACE (coalesce(r.git_commit, m.git_commit) AS git_commit),
    m.git_commit AS recorded_commit,
    CASE
        WHEN capture = 'enforced' THEN 0
        ELSE coalesce(epoch_us(occurred_at), 9223372036854775807)
    END::HUGEINT * 281474976710656 + seq AS turn
FROM base.mirror m
LEFT JOIN base.resolved r ON r.recorded = m.git_commit;
