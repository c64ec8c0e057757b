-- What callers asked of each budget: a row for a node's minute, or for a whole hour that is over.
CREATE TABLE weir_demand (
    hour BIGINT NOT NULL,
    at   BIGINT NOT NULL, -- its first request
    id   TEXT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (hour, id)
);

-- Notices: those that wait to be sent, and those that must not be sent again.
CREATE TABLE weir_notices (
    receiver TEXT NOT NULL,   -- its url_env, since its URL is a secret
    name     TEXT NOT NULL,   -- a digest of what it is about
    type     TEXT NOT NULL,
    id       TEXT NOT NULL,
    at       BIGINT NOT NULL,
    keep_to  BIGINT NOT NULL,
    state    TEXT NOT NULL,
    body     TEXT NOT NULL,
    more     BIGINT NOT NULL, -- in a summary, how many it stands for
    due      BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    error    TEXT NOT NULL,
    PRIMARY KEY (receiver, name)
);
CREATE INDEX weir_notices_due ON weir_notices (receiver, state, due);
CREATE INDEX weir_notices_at ON weir_notices (receiver, type, at);
