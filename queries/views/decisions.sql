-- A row for each decision on a call. Transcripts hold none, and none is invented for them.
CREATE VIEW decisions AS
SELECT
    seq,                                            -- Its event
    call_id,                                        -- Joins to `tool_calls`, with `capture`
    capture,                                        -- An observed deny blocked nothing here
    occurred_at,                                    -- When it was decided
    actor,                                          -- The agent that asked
    session_id,                                     -- The agent's session
    trace_id,                                       -- Joins to `spans`
    git_commit,                                     -- The commit that was checked out
    tool,                                           -- The tool's name
    action,                                         -- allow, audit, require_approval or deny
    rule,                                           -- The rule that decided
    data ->> 'effect' AS effect,                    -- Such as read, write or execute
    data ->> 'risk_level' AS risk_level,            -- Such as low or critical
    content -> 'args' AS args,                      -- The arguments decided on, as JSON
    (content -> 'resources')::VARCHAR[] AS resources,  -- What the call would touch
    content -> 'evidence_refs' AS evidence_refs     -- What the decision relied on, as JSON
FROM base.history
WHERE type = 'call.decided';
