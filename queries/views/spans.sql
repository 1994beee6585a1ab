-- A row for each span in the `--traces` files. They are joined as given, and are not in the log.
CREATE VIEW spans AS
SELECT
    trace_id,                        -- Lower-case hex
    span_id,                         -- Lower-case hex
    parent_span_id,                  -- NULL for a root
    name,                            -- The span's name
    kind,                            -- unspecified, internal, server, client, producer or consumer
    service,                         -- The resource's `service.name`
    status,                          -- unset, ok or error
    status_message,                  -- What went wrong
    started_at,                      -- To the microsecond
    ended_at,                        -- To the microsecond
    attributes::JSON AS attributes,  -- A JSON object from key to value
    resource::JSON AS resource       -- The resource's attributes, likewise
FROM base.spans;
