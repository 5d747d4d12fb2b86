-- Once no tier has windows from before ?1, deletes what only those referred to. A process's last
-- rows can come some time after its end, and a pool of brief ones may still be used again.

DELETE FROM series WHERE process IN (SELECT id FROM process WHERE end_ns < (?1 - 900) * 1000000000);
DELETE FROM process WHERE end_ns < (?1 - 900) * 1000000000;
DELETE FROM job
WHERE end_ns IS NOT NULL AND id NOT IN (SELECT job FROM process WHERE job IS NOT NULL);

WITH RECURSIVE used (id) AS (
    SELECT path FROM series UNION SELECT parent FROM path JOIN used USING (id))
DELETE FROM path WHERE id NOT IN used;

DELETE FROM function_seen WHERE time_s < ?1;
DELETE FROM function WHERE id NOT IN (
    SELECT function FROM function_seen
    UNION ALL
    SELECT function FROM tier AS fine, function_usage USING (step_s)
    WHERE time_s >= (SELECT closed_until_s FROM tier WHERE step_s > fine.step_s ORDER BY step_s));
DELETE FROM module WHERE id NOT IN (SELECT module FROM function);
