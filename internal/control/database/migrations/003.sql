-- What each key was served on each day. It succeeds weir_usage, whose totals still count.
CREATE TABLE weir_ledger (
    budget    TEXT NOT NULL,   -- a category's name, or a named budget's
    period    TEXT NOT NULL,   -- the day's month; under a quota per hour there are also rows for hours
    key       TEXT NOT NULL,   -- as a URL's query
    day       TEXT NOT NULL,
    model     TEXT NOT NULL,   -- empty, unless the cost is a language model's tokens
    used      BIGINT NOT NULL,
    unreset   BIGINT NOT NULL, -- the part of used since the key's latest reset
    counted   BIGINT NOT NULL, -- the part of unreset that its quotas have counted
    input     BIGINT NOT NULL,
    cached    BIGINT NOT NULL,
    output    BIGINT NOT NULL,
    estimated BIGINT NOT NULL,
    caller    TEXT NOT NULL,   -- what the key leaves out of the latest request's identity, as a URL's query
    PRIMARY KEY (budget, period, key, day, model)
) -- SQLite: WITHOUT ROWID
;

-- The periods that it has rows for.
CREATE TABLE weir_ledger_periods (
    budget  TEXT NOT NULL,
    period  TEXT NOT NULL,
    keep_to BIGINT NOT NULL,
    PRIMARY KEY (budget, period)
);

-- How many bytes of each of the nodes' journals have been added to it.
CREATE TABLE weir_ledger_files (
    name  TEXT PRIMARY KEY,
    added BIGINT NOT NULL,
    at    BIGINT NOT NULL
);

-- Each key's latest reset, for what was served before that and is added afterwards.
CREATE TABLE weir_ledger_resets (
    budget TEXT NOT NULL,
    key    TEXT NOT NULL,
    at     BIGINT NOT NULL,
    PRIMARY KEY (budget, key)
);
CREATE INDEX weir_ledger_resets_at ON weir_ledger_resets (at);

-- One row, with a random name that tells this database from others.
CREATE TABLE weir_ledger_id (
    one BIGINT PRIMARY KEY,
    id  TEXT NOT NULL
);

-- The days on which nodes that share this one's Redis have served a budget, and kept that elsewhere.
CREATE TABLE weir_ledger_gaps (
    budget TEXT NOT NULL,
    day    TEXT NOT NULL,
    node   TEXT NOT NULL,
    PRIMARY KEY (budget, day)
);
