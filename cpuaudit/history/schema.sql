-- Format 1 of the history. docs/history.md explains the values.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    taken_at TEXT NOT NULL,  -- of its newest reading
    verdict TEXT,  -- NULL for `history --retire`, which is no run
    hosts INTEGER NOT NULL,
    hosts_read INTEGER NOT NULL,
    faults INTEGER NOT NULL,
    errors INTEGER NOT NULL,
    warnings INTEGER NOT NULL,
    waived INTEGER NOT NULL,
    version TEXT NOT NULL,  -- of the cpuaudit that scanned
    rules TEXT NOT NULL,  -- JSON: what that release could see
    digest TEXT NOT NULL  -- of what it read
);

CREATE TABLE hosts (
    id INTEGER PRIMARY KEY,
    label TEXT NOT NULL,
    system TEXT,
    name TEXT,
    node_name TEXT,
    source TEXT NOT NULL,
    via TEXT,
    found_by TEXT,  -- the target or the options that last led to it
    last_read TEXT,
    is_alias INTEGER NOT NULL DEFAULT 0  -- an address or a system that once failed, and whose hosts are known
);

CREATE TABLE readings (
    host INTEGER NOT NULL REFERENCES hosts,
    taken_at TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    status TEXT NOT NULL,
    cause TEXT,  -- for which it was not read, or only in part
    is_dated INTEGER NOT NULL,  -- 0 if the evidence had no time of its own
    is_good INTEGER NOT NULL,  -- it was read, and no evidence was lost
    is_copy INTEGER NOT NULL,  -- another run had this very reading
    outline INTEGER REFERENCES outlines,  -- NULL if it was not read
    workloads INTEGER REFERENCES outlines,
    PRIMARY KEY (host, taken_at, run)
) WITHOUT ROWID;

CREATE TABLE last_good_readings (
    host INTEGER PRIMARY KEY REFERENCES hosts,
    taken_at TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    is_good INTEGER NOT NULL,  -- 0 while the host has had no good one
    result BLOB NOT NULL  -- JSON, packed with zlib
);

CREATE TABLE outlines (
    id INTEGER PRIMARY KEY,
    digest BLOB NOT NULL UNIQUE,
    base INTEGER REFERENCES outlines,  -- whose text is zlib's dictionary for this one
    body BLOB NOT NULL
);

CREATE TABLE days (
    day TEXT PRIMARY KEY,
    hosts_read INTEGER NOT NULL
) WITHOUT ROWID;

-- The next two tables are worked out from the readings.

CREATE TABLE findings (
    host INTEGER NOT NULL REFERENCES hosts,
    since TEXT NOT NULL,  -- the start of this row; `first_seen` may be that of an earlier one
    since_run INTEGER NOT NULL REFERENCES runs,
    key TEXT NOT NULL,  -- of the finding in its outline
    outline INTEGER NOT NULL REFERENCES outlines,
    id TEXT NOT NULL,
    rule TEXT NOT NULL,
    namespace TEXT,
    workload TEXT,
    container TEXT,
    severity TEXT NOT NULL,
    waived INTEGER NOT NULL,
    fault TEXT,  -- NULL if the release that scanned named no causes
    title TEXT NOT NULL,  -- of the fault
    began TEXT NOT NULL,
    first_seen TEXT NOT NULL,
    returned_after TEXT,
    last_seen TEXT NOT NULL,
    ended_at TEXT,
    ended_run INTEGER REFERENCES runs,
    outcome TEXT,
    PRIMARY KEY (host, since, since_run, key)
) WITHOUT ROWID;

CREATE INDEX open_findings ON findings (host, ended_at);

CREATE TABLE changes (
    host INTEGER NOT NULL REFERENCES hosts,
    taken_at TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs,
    what TEXT NOT NULL,  -- a setting, or 'presence'
    before TEXT,  -- NULL for the first value
    after TEXT NOT NULL,
    PRIMARY KEY (host, what, taken_at, run)
) WITHOUT ROWID;
