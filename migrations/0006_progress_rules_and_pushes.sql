-- The Markdown at the top of a subject's living comment. It is NULL in every other report.
ALTER TABLE reports ADD COLUMN progress TEXT;

-- The digest of the rules that a server has last put in force. The table has at most one row.
CREATE TABLE rules (
    digest TEXT NOT NULL
);

-- Who has pushed each tip of a branch. A pull request that is opened later does not tell.
CREATE TABLE pushes (
    repo      TEXT NOT NULL,
    branch    TEXT NOT NULL,
    head      TEXT NOT NULL,
    login     TEXT NOT NULL,
    pushed_at BIGINT NOT NULL,
    PRIMARY KEY (repo, head, branch, login)
);
