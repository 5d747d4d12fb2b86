-- What a collector runs for each window. "-- = NAME" starts a statement. find_X and add_X take the
-- same parameters. A second may be written twice, after a restart or a step of the clock.

-- = find_node
SELECT id FROM node WHERE name = ?1 ORDER BY id DESC;
-- = add_node
INSERT INTO node (name, store) VALUES (?1, lower(hex(randomblob(16))));
-- = boot
UPDATE node SET boot_id = ?2 WHERE id = ?1;

-- = source
INSERT OR REPLACE INTO source VALUES (?, ?, ?, ?);

-- = job
-- A command is named after its pid, which an earlier one may have had.
INSERT INTO job VALUES (
    ?1, ?2,
    CASE WHEN ?5 = 'command' AND EXISTS (SELECT * FROM job WHERE name = ?3)
         THEN ?3 || '-' || ?1 ELSE ?3 END,
    ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
ON CONFLICT (id) DO UPDATE SET
    name = CASE WHEN kind = 'command' THEN name ELSE ?3 END,
    attempt = ?4, uid = ?6, user = ?7, account = ?8, alias = ?9, start_ns = ?10, end_ns = ?11;

-- = process
INSERT OR REPLACE INTO process VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- = find_path
SELECT id FROM path WHERE parent = ?1 AND name = ?2 AND origin = ?3;
-- = add_path
INSERT INTO path (parent, name, origin, region) VALUES (
    ?1, ?2, ?3, CASE ?3 WHEN 'user' THEN ?2 ELSE (SELECT region FROM path WHERE id = ?1) END);

-- = find_series
SELECT id FROM series
WHERE process = ?1 AND thread = ?2 AND path = ?3 AND state = ?4 AND measurement = 0;
-- = add_series
INSERT INTO series (process, thread, path, state) VALUES (?1, ?2, ?3, ?4);

-- = find_module
SELECT id FROM module WHERE path = ?1 AND build_id = ?3 AND owner = ?4;
-- = add_module
INSERT INTO module (path, name, build_id, owner) VALUES (?1, ?2, ?3, ?4);

-- = find_function
SELECT id FROM function WHERE module = ?1 AND offset_bytes = ?2 AND name IS ?3;
-- = add_function
INSERT INTO function (module, offset_bytes, name) VALUES (?1, ?2, ?3);

-- = find_source_file
SELECT id FROM source_file WHERE path = ?1;
-- = add_source_file
INSERT INTO source_file (path) VALUES (?1);

-- = find_location
SELECT id FROM location
WHERE function = ?1 AND offset_bytes = ?2 AND source_file = ?3 AND line = ?4 AND inlined = ?5;
-- = add_location
INSERT INTO location (function, offset_bytes, source_file, line, inlined)
VALUES (?1, ?2, ?3, ?4, ?5);

-- = find_site
SELECT id FROM site WHERE token = ?1 AND location = ?2 LIMIT 1;
-- = find_awaited_site
SELECT id FROM site WHERE token = ?1;
-- = add_site
INSERT INTO site (token, location, seen_s) VALUES (?1, ?2, ?3);
-- = site_seen
UPDATE site SET seen_s = ?2 WHERE id = ?1 AND seen_s < ?2;
-- = locate_site
UPDATE site SET token = 0, location = ?2 WHERE token = ?1;

-- = find_event
SELECT id FROM event WHERE name = ?1;
-- = add_event
INSERT INTO event (name) VALUES (?1);

-- = formula
INSERT INTO formula (node, name, formula) VALUES (?, ?, ?);
-- = drop_repeated_formulas
DELETE FROM formula WHERE id NOT IN (SELECT max(id) FROM formula GROUP BY node, name, formula);

-- = find_domain
SELECT id FROM domain WHERE node = ?1 AND name = ?2;
-- = add_domain
INSERT INTO domain (node, name, in_total, resolution_uj) VALUES (?1, ?2, ?3, ?4);

-- = observed
INSERT INTO observed VALUES (1, ?1, ?2, ?3, ?3, ?4)
ON CONFLICT (step_s, time_s, node) DO UPDATE SET last_sequence = ?3, span_ns = span_ns + ?4;

-- = coverage
INSERT INTO coverage VALUES (1, ?1, ?2, ?3, ?4, ?5)
ON CONFLICT (step_s, time_s, node, event) DO UPDATE SET
    enabled_ns = enabled_ns + ?4, running_ns = running_ns + ?5;

-- = usage
INSERT INTO usage VALUES (1, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
ON CONFLICT (step_s, time_s, series, event, cpu) DO UPDATE SET
    samples = samples + ?5, amount = amount + ?6, energy_uj = energy_uj + ?7,
    idle_uj = idle_uj + ?8, error_uj = error_uj + ?9, job_error_uj = job_error_uj + ?10;

-- = gpu_usage
INSERT INTO gpu_usage VALUES (1, ?1, ?2, ?3, ?4, ?1, ?1 + 1, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
ON CONFLICT (step_s, time_s, series, gpu) DO UPDATE SET
    in_total = max(in_total, ?4), rated_ns = rated_ns + ?5, busy_ns = busy_ns + ?6,
    memory_bytes = max(memory_bytes, ?7), metered = max(metered, ?8),
    energy_uj = energy_uj + ?9, idle_uj = idle_uj + ?10, error_uj = error_uj + ?11;

-- = function_usage
INSERT INTO function_usage VALUES (10, ?1, ?2, ?10, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
ON CONFLICT (step_s, time_s, series, function, event, cpu) DO UPDATE SET
    samples = samples + ?5, amount = amount + ?6, energy_uj = energy_uj + ?7,
    idle_uj = idle_uj + ?8, error_uj = error_uj + ?9;

-- = stack_usage
INSERT INTO stack_usage VALUES (10, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- = stack_tree
INSERT OR REPLACE INTO stack_tree VALUES (?, ?, ?, ?);

-- = user_of
-- A job's containers can run as any number of users.
SELECT coalesce((SELECT uid FROM job WHERE id = job), uid, -1) FROM process WHERE id = ?1;

-- = hold_functions
INSERT INTO functions_held VALUES (?);
-- = release_functions
DELETE FROM functions_held;

-- = phase_total
-- What an agent claims can overflow, which gives a real number. CAST makes it the largest integer.
INSERT INTO phase_total VALUES (1, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
ON CONFLICT (step_s, time_s, series, site, peer, size_class) DO UPDATE SET
    calls = CAST(calls + ?6 AS INTEGER), wall_ns = CAST(wall_ns + ?7 AS INTEGER),
    self_ns = CAST(self_ns + ?8 AS INTEGER), bytes = CAST(bytes + ?9 AS INTEGER),
    messages = CAST(messages + ?10 AS INTEGER), nested_ns = CAST(nested_ns + ?11 AS INTEGER),
    energy_uj = energy_uj + ?12, error_uj = error_uj + ?13, samples = samples + ?14;

-- = energy
INSERT INTO energy VALUES (1, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)
ON CONFLICT (step_s, time_s, domain) DO UPDATE SET
    span_ns = span_ns + ?3, unfitted_ns = unfitted_ns + ?4, attributed_uj = attributed_uj + ?5,
    idle_uj = idle_uj + ?6, other_uj = other_uj + ?7, idle_error_uj = idle_error_uj + ?8,
    other_error_uj = other_error_uj + ?9, misfit_uj = misfit_uj + ?10,
    cut_error_uj = cut_error_uj + ?11;

-- = energy_rule
INSERT INTO energy_rule VALUES (1, ?1, ?2, ?3, ?4, ?5)
ON CONFLICT (step_s, time_s, process, rule, name) DO UPDATE SET energy_uj = energy_uj + ?5;

-- = memory
INSERT INTO memory VALUES (1, ?1, ?2, ?3, ?4, ?5)
ON CONFLICT (step_s, time_s, node) DO UPDATE SET
    span_ns = span_ns + ?3, bytes = bytes + ?4, read_bytes = read_bytes + ?5;

-- = loss
INSERT INTO loss VALUES (1, ?1, ?2, ?3, ?4, ?5)
ON CONFLICT (step_s, time_s, node, process, kind) DO UPDATE SET count = CAST(count + ?5 AS INTEGER);

-- = meter_gap
INSERT INTO meter_gap VALUES (1, ?1, ?2, ?3, ?4, ?5, ?6)
ON CONFLICT (step_s, time_s, node, domain, reason) DO UPDATE SET span_ns = span_ns + ?6;

-- = cursor
INSERT OR REPLACE INTO agent_cursor VALUES (?, ?, ?, ?, ?, ?, ?);
-- = drop_cursors
DELETE FROM agent_cursor WHERE process = ?;

-- = begin
BEGIN IMMEDIATE;
-- = commit
COMMIT;
