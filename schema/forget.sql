-- Once no tier has windows from before ?1, deletes what only those referred to. Ids are used
-- again, so a row deleted too soon would give its windows to another user.

DELETE FROM series_seen WHERE time_s < ?1;
DELETE FROM location_seen WHERE time_s < ?1;
DELETE FROM site WHERE seen_s < ?1;

DELETE FROM location
WHERE id NOT IN (SELECT location FROM location_seen) AND id NOT IN (SELECT location FROM site);
DELETE FROM source_file WHERE id NOT IN (SELECT source_file FROM location);

-- CROSS JOIN fixes the order of the loops, so that only windows of the open hour are read.
DELETE FROM series WHERE id NOT IN (SELECT series FROM series_seen) AND id NOT IN (
    SELECT series FROM open_tier CROSS JOIN usage USING (step_s) WHERE time_s >= from_s
    UNION ALL
    SELECT series FROM open_tier CROSS JOIN function_usage USING (step_s) WHERE time_s >= from_s
    UNION ALL
    SELECT series FROM open_tier CROSS JOIN program_usage USING (step_s) WHERE time_s >= from_s
    UNION ALL
    SELECT series FROM open_tier CROSS JOIN gpu_usage USING (step_s) WHERE time_s >= from_s
    UNION ALL
    SELECT series FROM open_tier CROSS JOIN phase_total USING (step_s) WHERE time_s >= from_s);

-- Every sampled function is also the innermost frame of a stack of its hour.
DELETE FROM function WHERE id NOT IN (SELECT function FROM location);
DELETE FROM module WHERE id NOT IN (SELECT module FROM function);

WITH RECURSIVE used (id) AS (
    SELECT path FROM series UNION SELECT parent FROM path JOIN used USING (id))
DELETE FROM path WHERE id NOT IN used;

-- A process's last rows can come some time after its end, and a pool of brief ones may still be
-- used again.
DELETE FROM process
WHERE end_ns < (?1 - 900) * 1000000000
  AND id NOT IN (SELECT process FROM series) AND id NOT IN (SELECT process FROM loss)
  AND id NOT IN (SELECT process FROM energy_rule);
DELETE FROM agent_cursor WHERE process NOT IN (SELECT id FROM process);
DELETE FROM job
WHERE end_ns < (?1 - 900) * 1000000000 AND NOT EXISTS (SELECT * FROM process WHERE job = job.id);
