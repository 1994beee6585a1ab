-- A row for each activation of a policy. It is in force until the next.
CREATE VIEW policies AS
SELECT
    seq,                                              -- Its event
    lead(seq) OVER (ORDER BY seq) AS until_seq,       -- The next activation; NULL while in force
    capture,                                          -- enforced
    occurred_at AS activated_at,                      -- When it came into force
    actor AS activated_by,                            -- Who activated it
    os_user,                                          -- The account that ran the command
    data ->> 'policy_digest' AS policy_digest,        -- The SHA-256 of the file
    data ->> 'text' AS text,                          -- The file, byte for byte
    data ->> 'root' AS root,                          -- Where its relative paths start
    data ->> 'path' AS path,                          -- Where the file was
    data ->> 'git_path' AS git_path,                  -- The same, from its repository's root
    git_commit,                                       -- The commit that this repository was at
    git_dirty                                         -- Whether the file differed from that commit
FROM base.history
WHERE type = 'policy.activated';
