-- What callers asked of each budget: a row for a node's minute, or for a whole hour that is over.
CREATE TABLE weir_demand (
    hour BIGINT NOT NULL,
    at   BIGINT NOT NULL, -- its first request
    id   TEXT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (hour, id)
);
