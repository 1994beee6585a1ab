-- A row for each prompt that an imported log shows an agent receiving.
CREATE VIEW prompts AS
SELECT
    seq,                                -- Its event
    id AS prompt_id,                    -- What `tool_calls.prompt_id` names
    capture,                            -- imported
    session_id,                         -- The agent's session
    occurred_at,                        -- When it was given
    data ->> 'agent_id' AS agent_id,    -- Who received it
    data ->> 'origin' AS origin,        -- operator (a person), system (the runtime) or task
    content ->> 'text' AS text          -- What it said
FROM base.history
WHERE type = 'message.admitted';
