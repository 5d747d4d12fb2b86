-- Sums the minutes of function_usage and stack_usage from ?1 on into program_usage and
-- program_stacks, and adds the programs and the series that this needs. CROSS JOIN fixes the order
-- of the loops.

-- A program starts and ends with its first member's start, which moves neither end of its job.
INSERT INTO process (id, node, job, job_step, uid, user, private, app, start_ns, end_ns)
SELECT (SELECT min(min(id), 0) FROM process) - row_number() OVER (), *
FROM (SELECT node, job, job_step, uid, user, private, app, min(start_ns), min(start_ns)
      FROM process
      WHERE id IN (SELECT process FROM series WHERE id IN (
                SELECT series FROM function_usage WHERE step_s = 60 AND time_s >= ?1))
        AND NOT EXISTS (SELECT * FROM program_of WHERE member = process.id)
      GROUP BY node, job, job_step, uid, user, private, app);

INSERT OR IGNORE INTO series (process, thread, path, state, measurement)
SELECT program, 0, path, state, measurement
FROM series CROSS JOIN program_of ON member = series.process
WHERE id IN (SELECT series FROM function_usage WHERE step_s = 60 AND time_s >= ?1);

INSERT INTO program_usage
SELECT 60, time_s, whole.id, function, event, samples > 0,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj)
FROM function_usage
CROSS JOIN series AS part ON part.id = function_usage.series
CROSS JOIN program_of ON member = part.process
CROSS JOIN series AS whole
    ON (whole.process, whole.thread, whole.path, whole.state, whole.measurement)
     = (program, 0, part.path, part.state, part.measurement)
WHERE step_s = 60 AND time_s >= ?1
GROUP BY time_s, whole.id, function, event, samples > 0;

INSERT INTO program_stacks
SELECT 60, time_s, whole.id, event,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj),
       merge_stacks(amount, energy_uj, packed)
FROM stack_usage
CROSS JOIN series AS part ON part.id = stack_usage.series
CROSS JOIN program_of ON member = part.process
CROSS JOIN series AS whole
    ON (whole.process, whole.thread, whole.path, whole.state, whole.measurement)
     = (program, 0, part.path, part.state, part.measurement)
WHERE step_s = 60 AND time_s >= ?1
GROUP BY time_s, whole.id, event, samples > 0;
