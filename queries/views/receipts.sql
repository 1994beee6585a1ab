-- A row for each recorded result of a call.
CREATE VIEW receipts AS
SELECT
    seq,                                            -- Its event
    call_id,                                        -- Joins to `tool_calls`, with `capture`
    capture,                                        -- enforced, observed, imported or inferred
    occurred_at,                                    -- When the call ended
    actor,                                          -- Who attests to the result
    session_id,                                     -- The agent's session
    outcome,                                        -- ok, error, rejected, denied, interrupted or unknown
    (data ->> 'exit_code')::BIGINT AS exit_code,    -- If the tool gave one
    (data -> 'still_running') IS NOT NULL AS still_running,  -- The tool answered, and its process ran on
    content -> 'result' AS result                   -- What the tool returned, as JSON
FROM base.history
WHERE type = 'call.finished';
