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

-- = held_usage
SELECT time_s / 10 * 10, process, series, event, cpu,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj)
FROM usage JOIN series ON series.id = usage.series
WHERE step_s = 1 AND time_s >= (SELECT time_s FROM functions_held)
GROUP BY 1, series, event, cpu, samples > 0;

-- = last_piece
SELECT first_frame, packed FROM stack_tree WHERE hour_s = ?1 AND node = ?2
ORDER BY first_frame DESC LIMIT 1;
