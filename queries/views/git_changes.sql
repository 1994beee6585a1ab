-- A row for each file that a commit changed, against its first parent.
CREATE VIEW git_changes AS
SELECT
    git_commit,  -- Joins to `git_commits`
    path,        -- From the repository's root
    change,      -- added, modified, deleted, renamed or type_changed
    old_path,    -- Where a renamed file was
    repo         -- The first given repository that has the commit
FROM base.git_changes;
