-- A synthetic database of schema version 1, for SQLite or PostgreSQL.
-- Every later weir must open it whole, so it never changes.
BEGIN TRANSACTION;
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
INSERT INTO "weir_applications" VALUES('acme','Café d''Acme','u1','verified',1772438400415,'approved','our domain','checked',1772438400417,1772438400418,'partner','acme
café d''acme
u1',4);
INSERT INTO "weir_applications" VALUES('bolt','','u2','',1772438400415,'pending','please','',1772438400419,0,'','bolt

u2',5);
CREATE TABLE weir_audit (
    id          BIGINT PRIMARY KEY,
    at          BIGINT NOT NULL,
    actor       TEXT NOT NULL,
    action      TEXT NOT NULL,
    application TEXT NOT NULL,
    detail      TEXT NOT NULL,
    reason      TEXT NOT NULL
);
INSERT INTO "weir_audit" VALUES(1,1772438400415,'admin','application.create','acme','name "Café d''Acme", owner "u1", tier "partner"','');
INSERT INTO "weir_audit" VALUES(2,1772438400415,'admin','application.create','bolt','owner "u2"','');
INSERT INTO "weir_audit" VALUES(3,1772438400417,'owner u1','verification.request','acme','','our domain');
INSERT INTO "weir_audit" VALUES(4,1772438400418,'moderator m1','verification.approve','acme','tier "partner" to "verified"','checked');
INSERT INTO "weir_audit" VALUES(5,1772438400419,'owner u2','verification.request','bolt','','please');
INSERT INTO "weir_audit" VALUES(6,1772438400420,'admin','key.issue','acme','key live','');
INSERT INTO "weir_audit" VALUES(7,1772438400420,'admin','key.issue','acme','key old','');
INSERT INTO "weir_audit" VALUES(8,1772438400421,'admin','key.revoke','acme','key old','');
INSERT INTO "weir_audit" VALUES(9,1772438400422,'admin','moderator.add','','"m1"','');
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
INSERT INTO "weir_counts" VALUES(60000,'default','',1772438460000,2,0,3);
INSERT INTO "weir_counts" VALUES(60000,'default','0c16f53484378fbf',1772438460000,2,0,3);
INSERT INTO "weir_counts" VALUES(3600000,'default','',1772438400000,2,0,3);
INSERT INTO "weir_counts" VALUES(3600000,'default','0c16f53484378fbf',1772438400000,2,0,3);
CREATE TABLE weir_keys (
    id          TEXT PRIMARY KEY,
    application TEXT NOT NULL,
    name        TEXT NOT NULL,
    hash        TEXT NOT NULL, -- SHA-256, in hex
    created_at  BIGINT NOT NULL,
    revoked_at  BIGINT NOT NULL,
    revision    BIGINT NOT NULL
);
INSERT INTO "weir_keys" VALUES('live','acme','live','c7c19b673f426de0ef4a0b8077ac7190ac81de5c8ae34c71c72a40a71649f61f',1772438400420,0,6);
INSERT INTO "weir_keys" VALUES('old','acme','old','598bef9e5b92c36c87244726582076c2c073fe67c5249c98409be61d9d61319b',1772438400420,1772438400421,8);
CREATE TABLE weir_moderators (
    name       TEXT PRIMARY KEY,
    hash       TEXT NOT NULL UNIQUE,
    salt       TEXT NOT NULL, -- part of the key that signs this moderator's sessions
    created_at BIGINT NOT NULL
);
INSERT INTO "weir_moderators" VALUES('m1','1b1cdaba25bc7d92d0f82a04edbc5321a80cf8dce21f4f82e46f8afe19c757d5','synthetic',1772438400422);
CREATE TABLE weir_refusals (
    category  TEXT NOT NULL,
    watch     TEXT NOT NULL,
    day       BIGINT NOT NULL,
    principal TEXT NOT NULL, -- as a URL's query
    requests  BIGINT NOT NULL,
    last_at   BIGINT NOT NULL,
    PRIMARY KEY (category, watch, day, principal)
);
INSERT INTO "weir_refusals" VALUES('default','0c16f53484378fbf',1772409600000,'address=203.0.113.7',1,1772438490000);
INSERT INTO "weir_refusals" VALUES('default','0c16f53484378fbf',1772409600000,'application=bolt&person=u+2',2,1772438490000);
CREATE TABLE weir_schema (version BIGINT PRIMARY KEY);
INSERT INTO "weir_schema" VALUES(1);
CREATE TABLE weir_state (
    revision   BIGINT NOT NULL, -- the id of the latest audit entry
    deleted_in BIGINT NOT NULL  -- the latest revision that removed a row
);
INSERT INTO "weir_state" VALUES(9,0);
CREATE INDEX weir_applications_revision ON weir_applications (revision);
CREATE INDEX weir_applications_queue ON weir_applications (verification, asked_at, id);
CREATE INDEX weir_keys_application ON weir_keys (application, id);
CREATE INDEX weir_keys_revision ON weir_keys (revision);
CREATE INDEX weir_audit_application ON weir_audit (application, id);
CREATE INDEX weir_counts_at ON weir_counts (step, at);
COMMIT;
