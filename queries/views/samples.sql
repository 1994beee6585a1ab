-- A row for each sample that was drawn, so that drawing until one looks good shows.
CREATE VIEW samples AS
SELECT
    seq,                                                   -- The event that records it
    capture,                                               -- enforced
    occurred_at AS drawn_at,                               -- When it was drawn
    actor AS drawn_by,                                     -- The name given, else the account
    os_user,                                               -- The account, beside a name that was given
    data ->> 'population' AS population,                   -- A view, a check or a SELECT
    (data ->> 'period_from')::TIMESTAMPTZ AS period_from,  -- The period's start, if one was given
    (data ->> 'period_to')::TIMESTAMPTZ AS period_to,      -- Its end, which is not in it
    (data ->> 'cutoff_seq')::BIGINT AS cutoff_seq,         -- Where the population was frozen
    (data ->> 'population_size')::BIGINT AS population_size,  -- How many rows it had
    data ->> 'population_digest' AS population_digest,     -- SHA-256 of their ids, sorted, one a line
    data ->> 'seed' AS seed,                               -- The auditor's
    (data ->> 'size')::BIGINT AS size,                     -- How many rows were drawn
    data ->> 'sample_digest' AS sample_digest              -- SHA-256 of their ids, by rank, one a line
FROM base.history
WHERE type = 'sample.drawn';
