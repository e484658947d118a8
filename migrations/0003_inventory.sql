-- The last commit of each repository's default branch that the inventory has. Repositories are in lower case here.
CREATE TABLE branch_marks (
    repo      TEXT PRIMARY KEY,
    commit_id TEXT NOT NULL,
    position  BIGINT NOT NULL
);

CREATE TABLE inventory (
    repo        TEXT NOT NULL,
    root        TEXT NOT NULL,
    -- These two follow from the record and the server's rules. They serve the metrics, and readers without the rules.
    environment TEXT NOT NULL,
    status      TEXT NOT NULL,
    record      TEXT NOT NULL,
    PRIMARY KEY (repo, root)
);

-- What each entry of the inventory can be found by.
CREATE TABLE inventory_keys (
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    root TEXT NOT NULL,
    PRIMARY KEY (repo, name, root)
);

-- The changes elsewhere after which each pull request must be looked at again.
CREATE TABLE interests (
    interest TEXT NOT NULL,
    pull     TEXT NOT NULL REFERENCES pulls (id) ON DELETE CASCADE,
    PRIMARY KEY (interest, pull)
);
CREATE INDEX interests_of ON interests (pull);

-- The subject whose apply has written the state last.
ALTER TABLE states ADD COLUMN writer TEXT;

INSERT INTO errands (id, record, due_at)
SELECT 'fill-inventory', '"fill_inventory"', 0 FROM counter WHERE serial > 0;
