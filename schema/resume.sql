-- What a restarted collector reads and tidies. "-- = NAME" starts a statement.

-- = last_job
SELECT coalesce(max(id), 0) FROM job;
-- = last_process
SELECT coalesce(max(id), 0) FROM process;
-- = last_sequence
SELECT coalesce(max(last_sequence), 0) FROM observed;
-- = last_seen_ns
-- The size cap may have left no 1 s window.
SELECT 1000000000 * coalesce((SELECT max(time_s) + 1 FROM observed WHERE step_s = 1),
                             (SELECT max(closed_until_s) FROM tier));

-- = running_jobs
SELECT job.id, kind, attempt, coalesce(uid, -1), start_ns, job.name, account, alias
FROM job JOIN node ON node.id = job.node
WHERE end_ns IS NULL AND node = ?1 AND boot_id = ?2;

-- = running_processes
SELECT process.id, job, pid, coalesce(rank, -1), start_ns, start_ticks
FROM process JOIN node ON node.id = process.node
WHERE end_ns IS NULL AND node = ?1 AND boot_id = ?2;

-- = cursors
SELECT process, agent, entry, calls, wall_ticks, self_ticks, bytes
FROM agent_cursor ORDER BY process;

-- The first window ends everything at the last moment that was seen, writes again what still runs,
-- and drops the cursors of the rest.
-- = end_jobs
UPDATE job SET end_ns = max(start_ns, ?1) WHERE end_ns IS NULL;
-- = end_processes
UPDATE process SET end_ns = max(start_ns, ?1) WHERE end_ns IS NULL;
-- = drop_stale_cursors
DELETE FROM agent_cursor WHERE process NOT IN (SELECT id FROM process WHERE end_ns IS NULL);

-- = stand_in_for_held_functions
-- Their names went with the last collector, but their amounts must still add up.
INSERT INTO function_usage
SELECT 10, time_s / 10 * 10, series, 0, event, cpu,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj)
FROM usage WHERE step_s = 1 AND time_s >= (SELECT time_s FROM functions_held)
GROUP BY 2, series, event, cpu
ON CONFLICT (step_s, time_s, series, function, event, cpu) DO UPDATE SET
    samples = samples + excluded.samples, amount = amount + excluded.amount,
    energy_uj = energy_uj + excluded.energy_uj, idle_uj = idle_uj + excluded.idle_uj;
