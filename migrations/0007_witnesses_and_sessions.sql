-- The number and digest of the audit record of the last apply in this comment that has ended.
ALTER TABLE reports ADD COLUMN witness TEXT;

-- A copy of the record's `root`, so that a root's page need not read the whole trail. It is NULL in older rows.
ALTER TABLE audit ADD COLUMN root TEXT;
CREATE INDEX audit_of_root ON audit (repo, root, id);

-- The sessions of the web pages that have not ended. A cookie counts only while its session is here.
CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
