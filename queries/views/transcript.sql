-- A row for each message and call, for reading in `occurred_at` order. Only an operator's
-- instruction is shown as the user's. Merged input appears as its parts.
CREATE VIEW transcript AS
SELECT
    seq,          -- Its event
    capture,      -- enforced, observed, imported or inferred
    occurred_at,  -- When it came in, or was asked for
    session_id,   -- The agent's session
    agent_id,     -- The agent
    role,         -- user, runtime, external, or agent for a call
    message_id,   -- The message, or the one that caused the call
    call_id,      -- NULL for a message
    text          -- The message's body, or the tool and its arguments
FROM (
    SELECT
        seq, capture, occurred_at, session_id, agent_id, message_id, text,
        CASE
            WHEN origin = 'operator' AND authority_class = 'operator_instruction' AND flags IS NULL
                THEN 'user'
            WHEN origin IN ('system', 'task', 'timer')
                AND authority_class IN ('runtime_instruction', 'operator_instruction') THEN 'runtime'
            ELSE 'external'
        END AS role
    FROM admissions
    WHERE status = 'admitted' AND parts IS NULL
    UNION ALL BY NAME
    SELECT
        seq, capture, occurred_at, session_id, message_id, call_id,
        actor AS agent_id, 'agent' AS role, concat_ws(' ', tool, args) AS text
    FROM tool_calls
)
ORDER BY seq;
