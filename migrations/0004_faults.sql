-- The repositories that the servers know. `repo` is the name in all other tables, which never changes.
CREATE TABLE known_repos (
    -- `repo` in lower case.
    id           TEXT PRIMARY KEY,
    repo         TEXT NOT NULL,
    -- The forge's host and its number for the repository. NULL until a webhook or a poll has told.
    forge_id     TEXT UNIQUE,
    -- NULL while another repository has taken the last known name.
    current_name TEXT,
    -- When a webhook or a poll last had news of the repository.
    active_at    BIGINT NOT NULL,
    poll_at      BIGINT NOT NULL,
    poll_mark    TEXT,
    -- The tag of the forge's last answer, which makes the next request conditional.
    poll_etag    TEXT,
    -- Why the last poll failed.
    poll_problem TEXT
);
INSERT INTO known_repos (id, repo, current_name, active_at, poll_at)
SELECT LOWER(id), MIN(id), MIN(id), (SELECT COALESCE(MAX(received_at), 0) FROM inbox), 0 FROM repos GROUP BY LOWER(id);

-- Why the subject's last sync failed.
ALTER TABLE pulls ADD COLUMN problem TEXT;

-- Random, and new with each change of the subject, so that a server knows whether its copy is current.
ALTER TABLE pulls ADD COLUMN version TEXT NOT NULL DEFAULT '';
UPDATE pulls SET version = 'migrated';
-- Counts like `wakes`. During a rolling update the two drift apart with each write that has left `version` as it was.
ALTER TABLE pulls ADD COLUMN versioned_wakes BIGINT NOT NULL DEFAULT 0;

-- The attempt whose end of the apply is on record.
ALTER TABLE plans ADD COLUMN ended_by BIGINT;
