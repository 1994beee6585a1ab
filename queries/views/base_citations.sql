-- Each file that a decision relied on, and the commit that it is to be looked up in.
CREATE VIEW base.citations AS
WITH refs AS (
    SELECT seq, capture, call_id, data ->> 'case_id' AS case_id,
        unnest(content -> '$.evidence_refs[*]') AS ref
    FROM base.mirror
    WHERE type IN ('call.decided', 'authorization.decided') AND contains(content, '"evidence_refs"')
),
-- A decision cites the commit where the agent worked. If the policy is kept in another
-- repository, the commit to go by is the one that it was activated from.
policy_refs AS (
    SELECT d.seq, d.capture, d.call_id, p.git_path, p.policy_digest,
        CASE WHEN at_work.repo != at_home.repo THEN p.git_commit
            ELSE coalesce(at_work.git_commit, p.git_commit) END AS git_commit
    FROM (
        SELECT seq, capture, call_id, git_commit, data ->> 'policy_digest' AS policy_digest
        FROM base.history WHERE type = 'call.decided'
    ) d
    ASOF JOIN (
        SELECT seq, git_commit, data ->> 'policy_digest' AS policy_digest,
            data ->> 'git_path' AS git_path
        FROM base.history WHERE type = 'policy.activated'
    ) p ON d.policy_digest = p.policy_digest AND d.seq > p.seq
    LEFT JOIN base.git_commits at_home ON at_home.git_commit = p.git_commit
    LEFT JOIN base.git_commits at_work
        ON at_work.git_commit = d.git_commit AND at_home.repo IS NOT NULL
)
SELECT
    seq, capture, call_id, case_id, 'evidence' AS role, ref,
    coalesce(ref ->> 'path', ref ->> 'resource_id') AS cited,
    coalesce(git_commit, lower(ref ->> 'git_commit')) AS git_commit,
    lower(ref ->> 'sha256') AS cited_sha256
FROM refs
LEFT JOIN base.resolved ON recorded = lower(ref ->> 'git_commit')
UNION ALL
SELECT seq, capture, call_id, NULL, 'policy', NULL, git_path, git_commit, policy_digest
FROM policy_refs;
