-- Format 1. Times are seconds since 1970. A BLOB is the protobuf message that its comment names.

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    host TEXT NOT NULL,
    job BLOB, -- Job, of the attempt that leads the latest launch. NULL while no process is known.
    start_time REAL NOT NULL,
    end_time REAL,
    last_write REAL NOT NULL
) STRICT;
CREATE INDEX runs_by_host ON runs (host);

-- One start of a job on one host.
CREATE TABLE attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    host TEXT NOT NULL,
    boot_id TEXT NOT NULL,
    pid INTEGER NOT NULL,
    start_ticks INTEGER NOT NULL,
    alive INTEGER NOT NULL,
    login TEXT, -- That of the job's own account. NULL if only another's has reported it.
    job BLOB, -- Job
    start_time REAL NOT NULL,
    launch INTEGER, -- The first of the attempts that began together, on however many hosts.
    group_key TEXT, -- What those have in common.
    first_run_id TEXT NOT NULL, -- The id that it had as a run of its own.
    step_before INTEGER, -- How far the run had come when this restarted it.
    slurm_id INTEGER, -- The Slurm job that it is, or runs in,
    slurm BLOB, -- and the SlurmJob that Slurm last gave for that.
    UNIQUE (host, boot_id, pid, start_ticks)
) STRICT;
CREATE INDEX attempts_by_run ON attempts (run_id);
CREATE INDEX attempts_by_launch ON attempts (launch);
CREATE INDEX attempts_by_slurm_id ON attempts (host, slurm_id) WHERE slurm_id NOTNULL;
CREATE INDEX live_attempts ON attempts (host) WHERE alive;
CREATE INDEX live_groups ON attempts (group_key) WHERE alive;

CREATE TABLE logs (
    id INTEGER PRIMARY KEY,
    host TEXT NOT NULL,
    path TEXT NOT NULL,
    login TEXT, -- The one that reads it. NULL: any may.
    cursor BLOB, -- Cursor. NULL once forgotten.
    open INTEGER NOT NULL, -- The cursor's own flag.
    read_time REAL NOT NULL,
    run_id TEXT REFERENCES runs ON DELETE SET NULL, -- The run that it last fed,
    run_generation INTEGER, -- and the last generation known to be that run's.
    UNIQUE (host, path)
) STRICT;
CREATE INDEX logs_by_run ON logs (run_id);

-- What a log said while it was a run's.
CREATE TABLE run_logs (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    log_id INTEGER NOT NULL REFERENCES logs,
    attempt_id INTEGER, -- Its last known writer.
    summary BLOB NOT NULL, -- LogSummary
    lines_due REAL, -- When to fetch its last lines. NULL while those that are saved are current.
    feeder_id INTEGER, -- The log that its points count as: itself, or the same file on another host,
    generation_lead INTEGER NOT NULL DEFAULT 0, -- whose generations are this much higher.
    PRIMARY KEY (run_id, log_id)
) STRICT;
CREATE INDEX stale_lines ON run_logs (lines_due) WHERE lines_due NOTNULL;

-- How often a run makes progress. The columns are the fields of store::Rhythm.
CREATE TABLE rhythms (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    progress_time REAL NOT NULL,
    attempt_time REAL NOT NULL,
    longest_gap REAL NOT NULL,
    gaps INTEGER NOT NULL,
    lines INTEGER NOT NULL,
    burst INTEGER NOT NULL,
    is_watched INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The latest error of a GPU that a run was on.
CREATE TABLE gpu_errors (
    run_id TEXT PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    cause BLOB NOT NULL, -- Cause
    time REAL NOT NULL,
    is_fault INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE curves (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    log_id INTEGER NOT NULL REFERENCES logs, -- The one log that feeds it,
    generation INTEGER NOT NULL, -- and the generation that it last did so from.
    replaying INTEGER NOT NULL, -- Points to skip, as the log is being written out again.
    count INTEGER NOT NULL, -- Points ever added,
    stored INTEGER NOT NULL, -- and those that thinning has left.
    last_value REAL,
    last_step INTEGER,
    last_epoch REAL,
    last_offset INTEGER NOT NULL DEFAULT -1, -- Of the last point that was offered, skipped or not.
    UNIQUE (run_id, name)
) STRICT;

-- Where a restarted job took a curve up.
CREATE TABLE restarts (
    curve_id INTEGER NOT NULL REFERENCES curves ON DELETE CASCADE,
    position INTEGER NOT NULL,
    PRIMARY KEY (curve_id, position)
) STRICT, WITHOUT ROWID;

-- A log that only repeats what another gave for a curve.
CREATE TABLE echoes (
    curve_id INTEGER NOT NULL REFERENCES curves ON DELETE CASCADE,
    log_id INTEGER NOT NULL,
    PRIMARY KEY (curve_id, log_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE points (
    curve_id INTEGER NOT NULL REFERENCES curves ON DELETE CASCADE,
    position INTEGER NOT NULL,
    log_id INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    offset INTEGER NOT NULL,
    value REAL, -- SQLite keeps NaN as NULL.
    step INTEGER,
    epoch REAL,
    time REAL NOT NULL,
    PRIMARY KEY (curve_id, position)
) STRICT, WITHOUT ROWID;

-- The end of a run's log, with secrets masked, for when the log cannot be read.
CREATE TABLE last_lines (
    run_id TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    log_id INTEGER NOT NULL,
    time REAL NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (run_id, log_id)
) STRICT;

CREATE TABLE hosts (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    boot_id TEXT,
    online INTEGER, -- NULL until it is first reached.
    labels TEXT NOT NULL DEFAULT '[]' -- Those that it last had, in JSON.
) STRICT;

CREATE TABLE gpus (
    id INTEGER PRIMARY KEY,
    host_id INTEGER NOT NULL REFERENCES hosts,
    uuid TEXT NOT NULL, -- Or what stands in for one.
    number INTEGER,
    name TEXT,
    memory_total_bytes INTEGER,
    broken INTEGER NOT NULL DEFAULT 0,
    present INTEGER NOT NULL DEFAULT 0, -- It was in its host's latest reading.
    idle_since REAL, -- These three are a fleet::Spell, if it was idle then.
    idle_seen REAL,
    occupied INTEGER,
    UNIQUE (host_id, uuid)
) STRICT;

-- One bucket of all a host's figures. The key is an integer because such a table packs
-- long rows tightly, and it keeps each tier of each host together, in the order of time.
CREATE TABLE readings (
    key INTEGER PRIMARY KEY,
    lead INTEGER NOT NULL, -- How many milliseconds before its start the time that it covers begins.
    cells BLOB NOT NULL, -- A list of history::Cell, in postcard's encoding.
    host_id INTEGER AS (key >> 45),
    tier INTEGER AS (key >> 43 & 3),
    time REAL AS ((key & 0x7FFFFFFFFFF) / 1000.0)
) STRICT;

-- How far each tier of readings has been cut back.
CREATE TABLE tiers (
    tier INTEGER PRIMARY KEY,
    whole_since REAL NOT NULL
) STRICT;

CREATE TABLE events (
    id INTEGER PRIMARY KEY,
    host_id INTEGER NOT NULL REFERENCES hosts,
    time REAL NOT NULL,
    kind INTEGER NOT NULL, -- EventKind
    gpu_id INTEGER REFERENCES gpus,
    run_id TEXT REFERENCES runs ON DELETE CASCADE,
    detail TEXT
) STRICT;
CREATE INDEX events_by_time ON events (time);
CREATE INDEX events_by_run ON events (run_id) WHERE run_id NOTNULL;

CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    alert BLOB NOT NULL -- Alert
) STRICT;

-- The messages about alerts that no destination has taken yet, in the order of their numbers.
CREATE TABLE outbox (
    number INTEGER PRIMARY KEY,
    message BLOB NOT NULL -- AlertMessage
) STRICT;

CREATE TABLE holdings (
    id INTEGER PRIMARY KEY,
    gpu_id INTEGER NOT NULL REFERENCES gpus,
    user TEXT,
    start_time REAL NOT NULL,
    end_time REAL NOT NULL,
    peak_memory_bytes INTEGER,
    command TEXT
) STRICT;
CREATE INDEX holdings_by_gpu ON holdings (gpu_id, end_time);

-- One holder's share of one hour of a GPU. The figures are the fields of history::Tally.
CREATE TABLE usage (
    hour INTEGER NOT NULL, -- Since 1970.
    gpu_id INTEGER NOT NULL REFERENCES gpus,
    held INTEGER NOT NULL,
    user TEXT NOT NULL, -- Empty if it was not held, or its owner is unknown.
    seconds REAL NOT NULL,
    rated_seconds REAL NOT NULL,
    active_seconds REAL NOT NULL,
    metered_seconds REAL NOT NULL,
    joules REAL NOT NULL,
    PRIMARY KEY (hour, gpu_id, held, user)
) STRICT, WITHOUT ROWID;
