-- A row for each of a decision's `evidence_refs`, and one for its policy, with the file as it was
-- in Git. It needs `--repo`.
CREATE VIEW cited_files AS
SELECT
    seq,                            -- The decision
    call_id,                        -- Joins to `tool_calls`, with `capture`
    case_id,                        -- For a business case, joins to `authorizations`
    capture,                        -- enforced, observed, imported or inferred
    role,                           -- evidence or policy
    ref,                            -- The reference as it was recorded, as JSON
    git_commit,                     -- The commit that it cites
    coalesce(path, cited) AS path,  -- From the repository's root; a resource's id if no file fits
    CASE
        WHEN git_commit IS NULL OR cited IS NULL THEN 'uncited'
        WHEN repo IS NULL THEN 'no_commit'
        WHEN blob IS NULL THEN 'no_file'
        ELSE 'found'
    END AS resolution,              -- found; no_file, no_commit; uncited if it names no commit or file
    sha256,                         -- Of the file in Git, up to 64 MiB
    sha256 = cited_sha256 AS matches,  -- Whether that is the digest which was recorded, if one was
    text                            -- The file in Git, up to 1 MiB
FROM base.citations
LEFT JOIN (SELECT git_commit, repo FROM base.git_commits) USING (git_commit)
LEFT JOIN base.git_files USING (git_commit, cited)
LEFT JOIN base.git_blobs USING (blob);
