-- One dialect serves SQLite and PostgreSQL: only BIGINT and TEXT. Times are milliseconds since 1970.
-- Domain values are JSON, in columns that no query looks into.

-- One row. Updating it is the lock under which dockets and the queue change.
CREATE TABLE counter (
    serial        BIGINT NOT NULL,
    -- Random, and new with each change of the queue, so that a server knows whether its copy is current.
    queue_version TEXT NOT NULL
);
INSERT INTO counter (serial, queue_version) VALUES (0, '');

-- A server's leases last as long as its heartbeat.
CREATE TABLE servers (
    id      TEXT PRIMARY KEY,
    profile TEXT NOT NULL,
    seen_at BIGINT NOT NULL
);

CREATE TABLE pulls (
    id        TEXT PRIMARY KEY,
    cover     TEXT,
    -- The statuses that the forge has.
    statuses  TEXT NOT NULL DEFAULT '[]',
    -- When its inbox or outbox next needs a visit.
    due_at    BIGINT,
    -- Counts the reasons for a visit, so that one that comes up during a visit is not missed.
    wakes     BIGINT NOT NULL DEFAULT 0,
    -- Visits in a row that ended in a fault.
    setbacks  BIGINT NOT NULL DEFAULT 0,
    leased_to TEXT,
    -- When it was last seen to be merged or closed.
    ended_at  BIGINT
);
CREATE INDEX pulls_ended ON pulls (ended_at);
CREATE INDEX pulls_due ON pulls (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE entries (
    pull   TEXT NOT NULL REFERENCES pulls (id) ON DELETE CASCADE,
    root   TEXT NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (pull, root)
);

-- The queue. A row goes when its run has ended, its hold is released or its pause is lifted.
CREATE TABLE runs (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
CREATE TABLE holds (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
CREATE TABLE pauses (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
);
CREATE TABLE stops (
    id     TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

-- Only ever inserted into.
CREATE TABLE audit (
    id     BIGINT PRIMARY KEY,
    repo   TEXT NOT NULL,
    -- 0 if it is about no pull request.
    number BIGINT NOT NULL,
    event  TEXT NOT NULL,
    login  TEXT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX audit_of ON audit (repo, id);
CREATE INDEX audit_of_pull ON audit (number, id);

CREATE TABLE plans (
    id      BIGINT PRIMARY KEY,
    pull    TEXT NOT NULL REFERENCES pulls (id) ON DELETE CASCADE,
    record  TEXT NOT NULL,
    changes TEXT NOT NULL,
    outline TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    used_by BIGINT
);
CREATE INDEX plans_of ON plans (pull);
CREATE INDEX plans_age ON plans (made_at);

CREATE TABLE states (
    id              TEXT PRIMARY KEY,
    -- The counter when the last apply on it ended, and the last that may have changed its outputs.
    written         BIGINT NOT NULL,
    outputs_changed BIGINT NOT NULL
);

CREATE TABLE inbox (
    delivery    TEXT PRIMARY KEY,
    pull        TEXT NOT NULL REFERENCES pulls (id) ON DELETE CASCADE,
    position    BIGINT NOT NULL,
    event       TEXT NOT NULL,
    state       TEXT NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'handled', 'set_aside')),
    attempts    BIGINT NOT NULL DEFAULT 0,
    received_at BIGINT NOT NULL
);
CREATE INDEX inbox_pending ON inbox (pull, position) WHERE state = 'pending';
CREATE INDEX inbox_of ON inbox (pull);
CREATE INDEX inbox_age ON inbox (received_at);

-- The outbox: a row is one comment, which is rendered when it is sent.
CREATE TABLE reports (
    id       BIGINT PRIMARY KEY,
    pull     TEXT NOT NULL REFERENCES pulls (id) ON DELETE CASCADE,
    marker   TEXT NOT NULL,
    heading  TEXT NOT NULL,
    opened_at BIGINT NOT NULL,
    revision BIGINT NOT NULL DEFAULT 0,
    -- NULL once the forge has this revision.
    due_at   BIGINT,
    -- The same for what has come up since the last write was begun.
    news_due_at BIGINT,
    comment  BIGINT,
    outdated BIGINT NOT NULL DEFAULT 0,
    -- 1 from before a write until its answer is stored.
    in_doubt BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX reports_of ON reports (pull, id);
CREATE INDEX reports_age ON reports (opened_at);
CREATE INDEX reports_due ON reports (pull, id) WHERE due_at IS NOT NULL;

CREATE TABLE report_lines (
    report   BIGINT NOT NULL REFERENCES reports (id) ON DELETE CASCADE,
    root     TEXT NOT NULL,
    line     TEXT NOT NULL,
    revision BIGINT NOT NULL,
    PRIMARY KEY (report, root)
);

-- Notifications and post-workflow hooks. A row goes when it is done or given up.
CREATE TABLE errands (
    id        TEXT PRIMARY KEY,
    record    TEXT NOT NULL,
    due_at    BIGINT NOT NULL,
    attempts  BIGINT NOT NULL DEFAULT 0,
    leased_to TEXT
);

CREATE TABLE report_checks (
    report  BIGINT NOT NULL REFERENCES reports (id) ON DELETE CASCADE,
    root    TEXT NOT NULL,
    subject TEXT NOT NULL,
    record  TEXT NOT NULL,
    PRIMARY KEY (report, root, subject)
);

-- Where anything has been planned, and so where there may be drift.
CREATE TABLE repos (
    id TEXT PRIMARY KEY
);

CREATE TABLE watches (
    pull   TEXT PRIMARY KEY REFERENCES pulls (id) ON DELETE CASCADE,
    -- Its latest issue, written as a pull request is.
    thread TEXT UNIQUE
);

-- Every run, also once it has left the queue.
CREATE TABLE history (
    id     BIGINT PRIMARY KEY,
    pull   TEXT NOT NULL,
    report BIGINT NOT NULL REFERENCES reports (id) ON DELETE CASCADE,
    record TEXT NOT NULL
);
CREATE INDEX history_of_report ON history (report);
CREATE INDEX history_of_pull ON history (pull, id);
