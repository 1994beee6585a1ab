-- A row for each export. An erasure cannot reach one that was made `with_content`.
CREATE VIEW exports AS
SELECT
    seq,                                                   -- The event that records it
    capture,                                               -- enforced
    occurred_at AS exported_at,                            -- When it was made
    actor AS exported_by,                                  -- The name given, else the account
    os_user,                                               -- The account, beside a name that was given
    data ->> 'form' AS form,                               -- Such as csv, ocsf or bundle
    (data ->> 'events')::BIGINT AS events,                 -- How many events it holds
    (data ->> 'with_content')::BOOLEAN AS with_content,    -- Whether it holds their free text
    (data ->> 'cutoff_seq')::BIGINT AS cutoff_seq,         -- The last event that it could draw on
    (data ->> 'period_from')::TIMESTAMPTZ AS period_from,  -- The period's start, if one was given
    (data ->> 'period_to')::TIMESTAMPTZ AS period_to,      -- Its end, which is not in it
    (data -> 'types')::VARCHAR[] AS types,                 -- The event types asked for; NULL for all
    data ->> 'sha256' AS sha256,                           -- Of the file, or of a bundle's manifest
    content ->> 'path' AS path                             -- Where it was written
FROM base.history
WHERE type = 'export.created';
