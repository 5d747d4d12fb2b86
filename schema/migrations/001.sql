-- Format version 1. A migration's number is the store's user_version once it has run.
-- Id 0 and CPU -1 stand for "none" in keys, which cannot hold NULL.

-- Who and what ----------------------------------------------------------------------------------

-- Where windows came from. `store` is random, and tells two stores of one host apart.
CREATE TABLE node (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    store TEXT NOT NULL,
    boot_id TEXT,
    UNIQUE (name, store)
);

-- The latest state of each source: cpu-clock, kernel (samples in it), counters, energy, agents.
CREATE TABLE source (
    node INTEGER NOT NULL,
    name TEXT NOT NULL,
    active INTEGER NOT NULL,
    detail TEXT NOT NULL, -- what it measures, or why it is missing
    PRIMARY KEY (node, name)
) WITHOUT ROWID;

-- One unbroken stay of a job on one node. A job is all the rows with its name and attempt.
CREATE TABLE job (
    id INTEGER PRIMARY KEY,
    node INTEGER NOT NULL,
    name TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    kind TEXT NOT NULL, -- slurm, pbs, lsf, flux, kubernetes, service or command
    uid INTEGER,
    user TEXT,
    account TEXT, -- account and alias come from the job's environment: labels, not proof
    alias TEXT,   -- 4711_3 for an array's element
    start_ns INTEGER NOT NULL, -- since the Unix epoch
    end_ns INTEGER             -- NULL while it runs
);
CREATE INDEX job_by_name ON job (name);
CREATE INDEX job_by_alias ON job (alias) WHERE alias IS NOT NULL;

-- One program image in one process: exec starts a new row. A row without a pid sums processes
-- too brief to sample one by one. Only administrators see a row that is private or has no uid.
-- A row with a negative id is no process but a program: see program_of.
CREATE TABLE process (
    id INTEGER PRIMARY KEY,
    node INTEGER NOT NULL,
    job INTEGER,
    job_step TEXT,
    pid INTEGER,
    uid INTEGER,
    user TEXT,
    private INTEGER NOT NULL,
    app TEXT,
    rank INTEGER,
    start_ns INTEGER NOT NULL,
    end_ns INTEGER,
    start_ticks INTEGER -- the kernel's start time, by which a restarted daemon knows it again
);
CREATE INDEX process_by_job ON process (job);
CREATE INDEX process_running ON process (node) WHERE end_ns IS NULL;
CREATE INDEX process_program ON process (job, app, job_step, uid) WHERE id < 0;

-- A program stands for the processes that differ only in pid, rank and time.
CREATE VIEW program_of AS
SELECT m.id AS member, p.id AS program
FROM process AS m CROSS JOIN process AS p INDEXED BY process_program
WHERE p.id < 0 AND p.job IS m.job AND p.app IS m.app AND p.job_step IS m.job_step
  AND p.uid IS m.uid AND p.user IS m.user AND p.private = m.private AND p.node = m.node;

-- A phase together with the phases around it.
CREATE TABLE path (
    id INTEGER PRIMARY KEY,
    parent INTEGER NOT NULL,
    name TEXT NOT NULL,
    origin TEXT NOT NULL, -- user, runtime (a wrapped call) or inferred (from a stack)
    region TEXT,          -- the innermost name whose origin is user
    UNIQUE (parent, name, origin)
);

-- Everything that a measured row is about. Thread 0 is a thread that cannot be named.
CREATE TABLE series (
    id INTEGER PRIMARY KEY,
    process INTEGER NOT NULL,
    thread INTEGER NOT NULL,
    path INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT '',
    measurement INTEGER NOT NULL DEFAULT 0,
    UNIQUE (process, thread, path, state, measurement)
);

-- Anyone can forge a build id, so a file's owner is part of its identity.
CREATE TABLE module (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    name TEXT NOT NULL, -- the last part of path
    build_id TEXT NOT NULL,
    owner INTEGER NOT NULL,
    UNIQUE (path, build_id, owner)
);

-- Code that no symbol covers has one row per module, with offset -1 and no name. An inlined
-- function has offset -1 too.
CREATE TABLE function (
    id INTEGER PRIMARY KEY,
    module INTEGER NOT NULL,
    offset_bytes INTEGER NOT NULL,
    name TEXT,
    UNIQUE (module, offset_bytes, name)
);

CREATE TABLE source_file (
    id INTEGER PRIMARY KEY,
    path TEXT NOT NULL UNIQUE
);

-- A place in a function, as a frame of a stack. offset_bytes is in the module's file, or -1.
-- Without debug information, source_file and line are 0.
CREATE TABLE location (
    id INTEGER PRIMARY KEY,
    function INTEGER NOT NULL,
    offset_bytes INTEGER NOT NULL,
    source_file INTEGER NOT NULL,
    line INTEGER NOT NULL,
    inlined INTEGER NOT NULL, -- whether the compiler put it into the frame that calls it
    UNIQUE (function, offset_bytes, source_file, line, inlined)
);

-- Where a wrapped call was made. Totals do not wait for a file to be read: until then a process has
-- a row of its own, with a token and what is known so far. Location 0 is outside every mapping.
CREATE TABLE site (
    id INTEGER PRIMARY KEY,
    token INTEGER NOT NULL, -- 0 once it is located
    location INTEGER NOT NULL,
    seen_s INTEGER NOT NULL -- the last hour that has it
);
CREATE INDEX site_by_token ON site (token, location);

-- The last hour that has each series and location, so that unused ones are found without reading
-- every window. It may lack the open hour.
CREATE TABLE series_seen (
    series INTEGER PRIMARY KEY,
    time_s INTEGER NOT NULL
);

CREATE TABLE location_seen (
    location INTEGER PRIMARY KEY,
    time_s INTEGER NOT NULL
);

CREATE TABLE event (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);
INSERT INTO event VALUES (0, 'cpu-clock');

-- A derived column of `usage`, over the names of events: see docs/events.md. In each window a
-- column has the node's formula with the highest id whose events were all counted.
CREATE TABLE formula (
    id INTEGER PRIMARY KEY,
    node INTEGER NOT NULL,
    name TEXT NOT NULL,
    formula TEXT NOT NULL
);

-- Only domains that are in_total may be added up: the others lie inside or around them.
CREATE TABLE domain (
    id INTEGER PRIMARY KEY,
    node INTEGER NOT NULL,
    name TEXT NOT NULL,
    in_total INTEGER NOT NULL,
    resolution_uj INTEGER NOT NULL,
    UNIQUE (node, name)
);

-- What was measured -----------------------------------------------------------------------------

-- Each table below holds the same data once per tier, in windows [time_s, time_s + step_s) that
-- start at multiples of step_s. A tier is whole from kept_from_s up to closed_until_s; what is
-- later is still only in finer tiers. Select one step_s, or rows count several times.
-- The tables of functions and stacks are whole only from functions_from_s, if that is later.
CREATE TABLE tier (
    step_s INTEGER PRIMARY KEY,
    kept_from_s INTEGER NOT NULL DEFAULT 0,
    closed_until_s INTEGER NOT NULL DEFAULT 0,
    functions_from_s INTEGER NOT NULL DEFAULT 0
);
INSERT INTO tier (step_s) VALUES (1), (10), (60), (600), (3600);

-- The windows of each tier that the next coarser one does not have yet.
CREATE VIEW open_tier AS
SELECT step_s,
       (SELECT closed_until_s FROM tier WHERE step_s > fine.step_s ORDER BY step_s) AS from_s
FROM tier AS fine;

-- A row while the seconds from time_s on are in usage, but their functions are still being summed.
CREATE TABLE functions_held (time_s INTEGER NOT NULL);

-- A row for each window in which a collector ran. Seconds are numbered in sequence by each store.
CREATE TABLE observed (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    node INTEGER NOT NULL,
    first_sequence INTEGER NOT NULL,
    last_sequence INTEGER NOT NULL,
    span_ns INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, node)
) WITHOUT ROWID;

-- Which events were measured. A multiplexed one runs for less than it is enabled, and is scaled.
CREATE TABLE coverage (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    node INTEGER NOT NULL,
    event INTEGER NOT NULL,
    enabled_ns INTEGER NOT NULL,
    running_ns INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, node, event)
) WITHOUT ROWID;

-- amount is CPU nanoseconds for event 0 and a count for the others. Energy is on event 0:
-- energy_uj above idle, and idle_uj for the share of the node's CPUs that it took. samples is 0
-- for what the kernel counted and no sample showed. From the 600 s tier on, a series that ran on
-- several CPUs has CPU -1, unless that would mix sampled time with unsampled.
-- error_uj is what the fit may have energy_uj wrong by. It persists, and so adds up as it is.
-- job_error_uj is the row's part of the same for its job's total, in which most of that cancels.
CREATE TABLE usage (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    series INTEGER NOT NULL,
    event INTEGER NOT NULL,
    cpu INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    energy_uj INTEGER NOT NULL,
    idle_uj INTEGER NOT NULL,
    error_uj INTEGER NOT NULL,
    job_error_uj INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, series, event, cpu)
) WITHOUT ROWID;

-- usage again, by the sampled function. It has no 1 s tier, and its 10 s tier includes the
-- window that is still open. It has no 3600 s tier: program_usage and stack_usage stand for it.
CREATE TABLE function_usage (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    series INTEGER NOT NULL,
    function INTEGER NOT NULL,
    event INTEGER NOT NULL,
    cpu INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    energy_uj INTEGER NOT NULL,
    idle_uj INTEGER NOT NULL,
    error_uj INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, series, function, event, cpu)
) WITHOUT ROWID;

-- function_usage again from the 60 s tier on, summed over CPUs and over each program's processes
-- and threads, as they were described when the minute closed. Its series are those of programs.
CREATE TABLE program_usage (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    series INTEGER NOT NULL,
    function INTEGER NOT NULL,
    event INTEGER NOT NULL,
    sampled INTEGER NOT NULL, -- whether samples > 0, which keeps unsampled time apart
    samples INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    energy_uj INTEGER NOT NULL,
    idle_uj INTEGER NOT NULL,
    error_uj INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, series, function, event, sampled)
) WITHOUT ROWID;

-- The tree of the stacks that one node sampled in one hour, in pieces: see docs/store.md.
-- It and stack_usage have row ids, since a table without them gives a page to the end of each blob
-- that is longer than a quarter of one.
CREATE TABLE stack_tree (
    hour_s INTEGER NOT NULL,
    node INTEGER NOT NULL,
    first_frame INTEGER NOT NULL,
    packed BLOB NOT NULL,
    PRIMARY KEY (hour_s, node, first_frame)
);

-- function_usage again, by stack instead of function, and with a 3600 s tier of event 0 alone.
-- packed has the samples of each stack in the tree of its hour. Unsampled time is a row without
-- samples or stacks. Several rows of one window may agree in series, event and CPU.
CREATE TABLE stack_usage (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    series INTEGER NOT NULL,
    event INTEGER NOT NULL,
    cpu INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    energy_uj INTEGER NOT NULL,
    idle_uj INTEGER NOT NULL,
    error_uj INTEGER NOT NULL,
    packed BLOB NOT NULL
);
CREATE INDEX stack_usage_by_time ON stack_usage (step_s, time_s, series);

-- stack_usage again, summed as program_usage is, and with every event in every tier.
CREATE TABLE program_stacks (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    series INTEGER NOT NULL,
    event INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    energy_uj INTEGER NOT NULL,
    idle_uj INTEGER NOT NULL,
    error_uj INTEGER NOT NULL,
    packed BLOB NOT NULL
);
CREATE INDEX program_stacks_by_time ON program_stacks (step_s, time_s, series);

-- The agents' exact totals. A call counts when it begins, and an open phase adds time to each
-- window that it spans. Site 0, peer -1 and size class 0 are "none". Size class 1 is an empty
-- message, and 2 + n one of 2^n bytes or more, up to twice that.
CREATE TABLE phase_total (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    series INTEGER NOT NULL,
    site INTEGER NOT NULL,
    peer INTEGER NOT NULL,
    size_class INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    wall_ns INTEGER NOT NULL,
    self_ns INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    messages INTEGER NOT NULL,  -- a call may have none, one or several
    nested_ns INTEGER NOT NULL, -- the part of wall_ns inside another phase with the same site
    -- Of the samples in it, with the phases inside it; 0 where no meter was read.
    energy_uj INTEGER NOT NULL,
    error_uj INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, series, site, peer, size_class)
) WITHOUT ROWID;

-- The meter measured attributed_uj + idle_uj + other_uj in span_ns. For unfitted_ns of that,
-- idle power was not known yet and is inside the other two. The errors are those of the line
-- between idle and the rest, and between other and attributed. misfit_uj is how far the model was
-- from the meter, summed over seconds. cut_error_uj is the error of readings that were prorated.
CREATE TABLE energy (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    domain INTEGER NOT NULL,
    span_ns INTEGER NOT NULL,
    unfitted_ns INTEGER NOT NULL,
    attributed_uj INTEGER NOT NULL,
    idle_uj INTEGER NOT NULL,
    other_uj INTEGER NOT NULL,
    idle_error_uj INTEGER NOT NULL,
    other_error_uj INTEGER NOT NULL,
    misfit_uj INTEGER NOT NULL,
    cut_error_uj INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, domain)
) WITHOUT ROWID;

-- How attributed energy was found: by fit, cpu_time or gpu_util. The process stands for all that
-- its user has in its job. name is the phase or function that could not be told apart, or empty.
CREATE TABLE energy_rule (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    process INTEGER NOT NULL,
    rule TEXT NOT NULL,
    name TEXT NOT NULL,
    energy_uj INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, process, rule, name)
) WITHOUT ROWID;

-- What a process had of one GPU, which it held from first_s to until_s. The series has no thread,
-- path or state. Its kernels ran for busy_ns out of rated_ns, the time for which that is known.
-- memory_bytes is its peak, or -1. If the GPU was metered, energy_uj is its share above idle and
-- idle_uj that of the rest; with in_total, they may be added to those in usage.
CREATE TABLE gpu_usage (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    series INTEGER NOT NULL,
    gpu INTEGER NOT NULL,
    in_total INTEGER NOT NULL,
    first_s INTEGER NOT NULL,
    until_s INTEGER NOT NULL,
    rated_ns INTEGER NOT NULL,
    busy_ns INTEGER NOT NULL,
    memory_bytes INTEGER NOT NULL,
    metered INTEGER NOT NULL,
    energy_uj INTEGER NOT NULL,
    idle_uj INTEGER NOT NULL,
    error_uj INTEGER NOT NULL, -- of energy_uj
    PRIMARY KEY (step_s, time_s, series, gpu)
) WITHOUT ROWID;

-- What the node's memory controllers moved in span_ns. read_bytes is the part that was read, or
-- NULL where the counters do not tell.
CREATE TABLE memory (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    node INTEGER NOT NULL,
    span_ns INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    read_bytes INTEGER,
    PRIMARY KEY (step_s, time_s, node)
) WITHOUT ROWID;

-- What could not be measured, for one process or (process 0) the node. Kinds: model/loss.c.
CREATE TABLE loss (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    node INTEGER NOT NULL,
    process INTEGER NOT NULL,
    kind TEXT NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, node, process, kind)
) WITHOUT ROWID;

-- The time for which a meter gave nothing, or nothing exact. Reasons: model/gap.c.
CREATE TABLE meter_gap (
    step_s INTEGER NOT NULL,
    time_s INTEGER NOT NULL,
    node INTEGER NOT NULL,
    domain TEXT NOT NULL,
    reason TEXT NOT NULL,
    in_total INTEGER NOT NULL,
    span_ns INTEGER NOT NULL,
    PRIMARY KEY (step_s, time_s, node, domain, reason)
) WITHOUT ROWID;

-- How much of a running agent's totals is already in phase_total, so that a restart doubles
-- nothing. It commits with the window that it belongs to.
CREATE TABLE agent_cursor (
    process INTEGER NOT NULL,
    agent INTEGER NOT NULL,
    entry INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    wall_ticks INTEGER NOT NULL,
    self_ticks INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    PRIMARY KEY (process, agent, entry)
) WITHOUT ROWID;
