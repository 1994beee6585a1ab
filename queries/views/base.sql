-- What the views read: the log up to --as-of, with `turn`, which orders one stream's events.
-- Enforced ones go by seq; hearsay by its own time (unknown last), and then by seq.
CREATE VIEW base.history AS
SELECT
    *,
    CASE
        WHEN capture = 'enforced' THEN 0
        ELSE coalesce(epoch_us(occurred_at), 9223372036854775807)
    END::HUGEINT * 281474976710656 + seq AS turn
FROM base.with_full_hashes;
