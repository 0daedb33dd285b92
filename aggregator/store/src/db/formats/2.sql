-- Format 2, as changes to format 1. The tables named old_… are dropped once they have been converted.
-- A BLOB is a message of the model's, or a value that is packed as db/blob.rs says.

ALTER TABLE runs RENAME TO old_runs;
ALTER TABLE logs RENAME TO old_logs;
ALTER TABLE last_lines RENAME TO old_last_lines;
ALTER TABLE hosts ADD COLUMN logins TEXT NOT NULL DEFAULT '[]'; -- Those that it last had, in JSON.

CREATE TABLE counters (
    folds INTEGER NOT NULL, -- How often what waited in memory has been moved to the tables.
    last_id INTEGER NOT NULL -- The highest id of a launch, a segment or a series.
) STRICT;
INSERT INTO counters VALUES (0, 0);

-- What has changed since the last fold, oldest first.
CREATE TABLE recovery (
    id INTEGER PRIMARY KEY,
    pending BLOB NOT NULL -- Pending. A large one goes on in the next rows.
) STRICT;

-- The columns are the fields of RunRow. Lists are in JSON.
CREATE TABLE runs (
    id TEXT NOT NULL UNIQUE,
    host_id INTEGER NOT NULL,
    is_live INTEGER NOT NULL,
    last_active REAL NOT NULL,
    hosts TEXT NOT NULL,
    segments TEXT NOT NULL,
    words TEXT NOT NULL,
    record BLOB NOT NULL -- RunRecord
) STRICT;
CREATE INDEX runs_by_activity ON runs (is_live, last_active);

CREATE TABLE logs (
    host_id INTEGER NOT NULL,
    path TEXT NOT NULL,
    read_time REAL NOT NULL,
    record BLOB NOT NULL, -- LogFile
    UNIQUE (host_id, path)
) STRICT;

-- Points of one segment. A later chunk has later points.
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    segment INTEGER NOT NULL,
    host_id INTEGER NOT NULL,
    kind INTEGER NOT NULL, -- 0: short, and to be merged. 1: long. 2: thinned.
    reach INTEGER NOT NULL, -- The highest index among its points.
    bytes INTEGER NOT NULL,
    columns BLOB NOT NULL -- A list of Column
) STRICT;
CREATE INDEX chunks_by_segment ON chunks (segment, id, kind, reach, host_id, bytes);

CREATE TABLE last_lines (
    segment INTEGER PRIMARY KEY,
    lines BLOB NOT NULL -- LastLines
) STRICT;

-- A minute of one of the two finest tiers of one host. The key is the tier, the minute and the
-- host, so that a whole fleet's minute is appended in one place. The coarser tiers are in
-- `readings`, where each host's lie together, as are the fine ones that format 1 recorded.
CREATE TABLE minutes (
    key INTEGER PRIMARY KEY,
    buckets BLOB NOT NULL -- A list of PackedBucket
) STRICT;

-- As before, but a run need not be in `runs` yet.
ALTER TABLE events RENAME TO old_events;
CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    host_id INTEGER NOT NULL,
    time REAL NOT NULL,
    kind INTEGER NOT NULL, -- EventKind
    gpu_id INTEGER,
    run_id TEXT,
    detail TEXT
) STRICT;
INSERT INTO events SELECT * FROM old_events;
DROP TABLE old_events;
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_run ON events (run_id) WHERE run_id NOTNULL;
