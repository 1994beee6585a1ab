-- A row for each commit that a branch, tag or reflog of a `--repo` reaches.
CREATE VIEW git_commits AS
SELECT
    git_commit,    -- Its full hash
    author,        -- The author's name, as the commit claims it
    author_email,  -- The author's address
    authored_at,   -- When it was first written
    committer,     -- The committer's name
    committed_at,  -- When it was committed
    subject,       -- The message's first paragraph
    message,       -- The whole message
    parents,       -- The parents' hashes
    repo           -- The first given repository that has it
FROM base.git_commits;
