-- The calls behind a commit, or behind each change to a file, with their prompts and approvals.
-- `certainty` is, from the surest down:
--   reported     the call's own result names the commit
--   likely       it wrote the file, at the commit's parent or in the session that committed
--   possible     it wrote or named a file of that name between the last change and this one
--   uncommitted  it wrote or named a file of that name after the last commit
--   unknown      no recorded call accounts for the commit
WITH RECURSIVE names (path) AS (
    SELECT getvariable('path')::VARCHAR
    UNION
    SELECT old_path FROM git_changes JOIN names USING (path) WHERE old_path IS NOT NULL
),
changes AS (
    SELECT git_commit, path, parents, committed_at,
        lag(committed_at) OVER (PARTITION BY repo, path ORDER BY committed_at) AS since
    FROM git_changes
    JOIN (SELECT git_commit, parents, committed_at FROM git_commits) USING (git_commit)
    QUALIFY path IN (FROM names) OR starts_with(path, getvariable('path')::VARCHAR || '/')
        OR same_commit(git_commit, getvariable('commit')::VARCHAR)
),
commits AS (
    SELECT git_commit FROM changes
    UNION
    SELECT git_commit FROM git_commits WHERE same_commit(git_commit, getvariable('commit')::VARCHAR)
    UNION
    SELECT git_commit FROM call_commits
    WHERE relation = 'created' AND same_commit(git_commit, getvariable('commit')::VARCHAR)
),
calls AS (
    FROM tool_calls
),
creators AS (
    SELECT l.git_commit, call_id, capture, session_id
    FROM call_commits l
    SEMI JOIN commits USING (git_commit)
    LEFT JOIN calls USING (call_id, capture)
    WHERE relation = 'created'
),
-- A decision lists what a call touches. A transcript only has its arguments.
touches AS (
    SELECT
        call_id, capture, c.session_id, c.git_commit AS ran_at,
        coalesce(c.started_at, c.occurred_at) AS occurred_at,
        coalesce(args ->> 'file_path', args ->> 'notebook_path', args ->> 'path') AS named,
        coalesce(effect = 'write', named IS NOT NULL OR c.tool = 'apply_patch') AS writes,
        unnest(coalesce(
            resources,
            if(named IS NULL, regexp_extract_all(replace(args, '\n', ' '), '[\pL\pN_./@+-]+'), [named])
        )) AS target
    FROM executions e
    JOIN calls c USING (call_id, capture)
    WHERE coalesce(effect != 'read' AND risk_level IS DISTINCT FROM 'low', true)
        AND (effect IS NOT NULL OR NOT regexp_matches(c.tool, '(?i)^(read|grep|glob|ls|view|search|list|get)'))
),
spells AS (
    FROM changes
    UNION ALL BY NAME
    SELECT path, max(committed_at) AS since
    FROM (FROM changes UNION ALL BY NAME SELECT getvariable('path')::VARCHAR AS path)
    WHERE getvariable('path') IS NOT NULL
    GROUP BY path
),
links AS (
    SELECT git_commit, call_id, capture, 1 AS rank, NULL::VARCHAR AS path FROM creators
    UNION ALL
    SELECT
        s.git_commit, t.call_id, t.capture,
        CASE
            WHEN s.git_commit IS NULL THEN 4
            WHEN writes AND (ran_at IN parents OR (s.git_commit, t.capture, t.session_id)
                IN (SELECT (git_commit, capture, session_id) FROM creators WHERE session_id IS NOT NULL))
                THEN 2
            ELSE 3
        END,
        s.path
    FROM spells s
    JOIN touches t ON parse_filename(t.target) = parse_filename(s.path)
    WHERE ends_with('/' || t.target, '/' || s.path)
        -- Git keeps whole seconds, and its clock may not be the agent's.
        AND ((ran_at IN parents) OR (
            coalesce(t.occurred_at >= since + INTERVAL 1 SECOND, since IS NULL)
            AND coalesce(t.occurred_at < committed_at + INTERVAL 1 SECOND, s.git_commit IS NULL)
        ))
),
best AS (
    SELECT git_commit, call_id, capture, min(rank) AS rank,
        list(DISTINCT path ORDER BY path) FILTER (path IS NOT NULL) AS paths
    FROM links
    GROUP BY ALL
    UNION ALL BY NAME
    SELECT git_commit, 5 AS rank FROM commits ANTI JOIN links USING (git_commit)
)
SELECT
    b.git_commit, subject,
    ['reported', 'likely', 'possible', 'uncommitted', 'unknown'][rank] AS certainty,
    b.call_id, b.capture, c.occurred_at, c.actor, c.tool, paths,
    m.text AS prompt, m.authority_class, a.granted_by AS approved_by
FROM best b
LEFT JOIN git_commits g USING (git_commit)
LEFT JOIN calls c ON c.call_id = b.call_id AND c.capture = b.capture
LEFT JOIN admissions m ON m.message_id = c.message_id AND m.capture = c.capture
LEFT JOIN approvals a ON a.call_id = b.call_id AND a.capture = b.capture
ORDER BY committed_at DESC NULLS FIRST, b.git_commit, rank, c.occurred_at, b.call_id;
