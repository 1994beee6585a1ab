-- With no repository to ask, every hash stays as it was recorded.
CREATE TABLE base.resolved (recorded VARCHAR, git_commit VARCHAR, resolution VARCHAR);

CREATE VIEW base.with_full_hashes AS FROM base.mirror;
