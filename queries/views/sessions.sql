-- A row for each session that has a message or a call. One that was both hooked and imported is
-- one row, and each of its calls counts once.
CREATE VIEW sessions AS
WITH steps AS (
    SELECT session_id, capture, seq, occurred_at, finished_at, producer, actor AS agent, workdir,
        duplicate_of IS NULL AS counts
    FROM base.calls
    UNION ALL BY NAME
    SELECT session_id, capture, seq, occurred_at, producer, data ->> 'agent_id' AS agent,
        if((data ->> 'origin') IN ('operator', 'task'),
            coalesce(content ->> 'text', content -> 'body' ->> 'text'), NULL) AS prompt,
        (data ->> 'origin') = 'task' AS delegated
    FROM base.mirror
    WHERE type = 'message.admitted'
),
extents AS (
    SELECT
        session_id,
        arg_min(capture, list_position(['enforced', 'inferred', 'observed', 'imported'], capture)) AS capture,
        coalesce(
            min(producer) FILTER (capture = 'imported' AND producer IN ('claude-code', 'codex', 'gemini')),
            arg_min(split_part(agent, '/', 1), (occurred_at, seq))
        ) AS agent,
        arg_min(workdir, (occurred_at, seq)) AS workdir,
        arg_min(prompt, (delegated, occurred_at, seq)) AS first_prompt,
        min(occurred_at) AS started_at,
        max(greatest(occurred_at, finished_at)) AS ended_at,
        count(*) FILTER (counts) AS calls
    FROM steps
    WHERE session_id IS NOT NULL
    GROUP BY session_id
),
-- A fork's log repeats settings that had ended before it began.
used AS (
    SELECT session_id, model, modes, permissions_bypassed
    FROM base.settings
    JOIN extents USING (session_id)
    QUALIFY coalesce(
        lead(occurred_at) OVER (PARTITION BY session_id, imported, actor ORDER BY since) >= started_at, true
    )
    UNION ALL BY NAME
    SELECT session_id, data ->> 'model' AS model
    FROM base.mirror
    WHERE type = 'call.decided' AND contains(data, '"model"')
),
settings AS (
    SELECT
        session_id,
        list_sort(list_distinct(list(model))) AS models,
        list_sort(list_distinct(flatten(list(modes)))) AS modes,
        bool_or(permissions_bypassed) AS bypassed
    FROM used
    GROUP BY session_id
)
SELECT
    session_id,                                  -- The agent's own id for it
    capture,                                     -- The first that it has of enforced, inferred, observed and imported
    agent,                                       -- The program, such as claude-code, codex or gemini
    coalesce(models, []) AS models,              -- Each model that it or its sub-agents used
    coalesce(modes, []) AS permission_modes,     -- In the agent's words; for Codex, approval policies and sandboxes
    coalesce(bypassed, false) AS permissions_bypassed,  -- Whether it is recorded to have run with its permission checks off
    workdir,                                     -- The folder of its first call
    first_prompt,                                -- The first from a person, else from another agent
    started_at,                                  -- Its first message or call
    ended_at,                                    -- Its latest message, call or result
    calls                                        -- How many calls it made
FROM extents
LEFT JOIN settings USING (session_id);
