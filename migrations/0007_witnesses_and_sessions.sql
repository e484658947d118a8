-- The number and digest of the audit record of the last apply in this comment that has ended.
ALTER TABLE reports ADD COLUMN witness TEXT;

-- The sessions of the web pages that have not ended. A cookie counts only while its session is here.
CREATE TABLE sessions (
    id         TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
