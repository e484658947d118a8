-- Each repository's deploy freezes, as they were last read from the forge.
CREATE TABLE deploy_freezes (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
