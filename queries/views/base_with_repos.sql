-- Each hash that the log mentions, and the commit that the given repositories have for it.
-- A short hash that fits two commits resolves to neither.
CREATE TABLE base.resolved AS
WITH mentioned AS (
    SELECT git_commit AS recorded FROM base.mirror
    UNION
    SELECT data ->> 'commit' FROM base.mirror WHERE type = 'commit.created'
    UNION
    SELECT unnest((data -> 'evidence_commits')::VARCHAR[]) FROM base.mirror
    WHERE type IN ('call.decided', 'authorization.decided')
)
SELECT
    recorded,
    CASE count(c.git_commit) WHEN 1 THEN min(c.git_commit) END AS git_commit,
    CASE count(c.git_commit) WHEN 0 THEN 'missing' WHEN 1 THEN 'found' ELSE 'ambiguous' END
        AS resolution
FROM mentioned
LEFT JOIN base.git_commits c
    ON left(c.git_commit, 4) = left(recorded, 4) AND starts_with(c.git_commit, recorded)
WHERE recorded IS NOT NULL
GROUP BY recorded;

CREATE VIEW base.with_full_hashes AS
SELECT m.* REPLACE (coalesce(r.git_commit, m.git_commit) AS git_commit)
FROM base.mirror m
LEFT JOIN base.resolved r ON r.recorded = m.git_commit;
