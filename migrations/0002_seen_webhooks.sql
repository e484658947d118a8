-- The commands and pushes that were ever accepted, by delivery and by the digest of their signed body.
-- A signature does not expire, so no row is removed, not even with its pull request.
CREATE TABLE seen_webhooks (
    id TEXT PRIMARY KEY
);
INSERT INTO seen_webhooks (id)
SELECT delivery FROM inbox WHERE event LIKE '{"commented":%' OR event LIKE '{"pushed":%';
