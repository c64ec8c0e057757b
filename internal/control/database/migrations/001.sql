-- Times are Unix milliseconds, and 0 means never.

-- One row. Every change to the registry locks it, so revisions commit in order.
CREATE TABLE weir_state (
    revision   BIGINT NOT NULL, -- the id of the latest audit entry
    deleted_in BIGINT NOT NULL  -- the latest revision that removed a row
);
INSERT INTO weir_state VALUES (0, 0);

CREATE TABLE weir_applications (
    id           TEXT PRIMARY KEY,
    name         TEXT NOT NULL,
    owner        TEXT NOT NULL,
    tier         TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    verification TEXT NOT NULL,
    note         TEXT NOT NULL,
    reason       TEXT NOT NULL,
    asked_at     BIGINT NOT NULL,
    decided_at   BIGINT NOT NULL,
    tier_before  TEXT NOT NULL, -- what revoking goes back to
    search       TEXT NOT NULL, -- id, name and owner in lower case
    revision     BIGINT NOT NULL
);
CREATE INDEX weir_applications_revision ON weir_applications (revision);
CREATE INDEX weir_applications_queue ON weir_applications (verification, asked_at, id);

CREATE TABLE weir_keys (
    id          TEXT PRIMARY KEY,
    application TEXT NOT NULL,
    name        TEXT NOT NULL,
    hash        TEXT NOT NULL, -- SHA-256, in hex
    created_at  BIGINT NOT NULL,
    revoked_at  BIGINT NOT NULL,
    revision    BIGINT NOT NULL
);
CREATE INDEX weir_keys_application ON weir_keys (application, id);
CREATE INDEX weir_keys_revision ON weir_keys (revision);

CREATE TABLE weir_moderators (
    name       TEXT PRIMARY KEY,
    hash       TEXT NOT NULL UNIQUE,
    salt       TEXT NOT NULL, -- part of the key that signs this moderator's sessions
    created_at BIGINT NOT NULL
);

CREATE TABLE weir_audit (
    id          BIGINT PRIMARY KEY,
    at          BIGINT NOT NULL,
    actor       TEXT NOT NULL,
    action      TEXT NOT NULL,
    application TEXT NOT NULL,
    detail      TEXT NOT NULL,
    reason      TEXT NOT NULL
);
CREATE INDEX weir_audit_application ON weir_audit (application, id);

-- Each count is kept by the minute, and again by the hour. watch is empty for a
-- category's outcomes, and otherwise names the limits in shadow that they are of.
CREATE TABLE weir_counts (
    step         BIGINT NOT NULL,
    category     TEXT NOT NULL,
    watch        TEXT NOT NULL,
    at           BIGINT NOT NULL,
    allowed      BIGINT NOT NULL,
    refused      BIGINT NOT NULL,
    would_refuse BIGINT NOT NULL,
    PRIMARY KEY (step, category, watch, at)
);
CREATE INDEX weir_counts_at ON weir_counts (step, at);

CREATE TABLE weir_refusals (
    category  TEXT NOT NULL,
    watch     TEXT NOT NULL,
    day       BIGINT NOT NULL,
    principal TEXT NOT NULL, -- as a URL's query
    requests  BIGINT NOT NULL,
    last_at   BIGINT NOT NULL,
    PRIMARY KEY (category, watch, day, principal)
);
