-- Deletes the function and stack rows of step ?1 from before ?2. In the 600 s tier, which keeps its
-- totals for longer, it also sums their sites, peers and sizes away: the hours have those.

INSERT OR REPLACE INTO phase_total
SELECT ?1, time_s, series, 0, -1, 0,
       CAST(total(calls) AS INTEGER), CAST(total(wall_ns) AS INTEGER),
       CAST(total(self_ns) AS INTEGER), CAST(total(bytes) AS INTEGER),
       CAST(total(messages) AS INTEGER), 0, sum(energy_uj), sum(error_uj), sum(samples)
FROM phase_total
WHERE ?1 = 600 AND step_s = ?1 AND time_s < ?2
  AND time_s >= (SELECT functions_from_s FROM tier WHERE step_s = ?1)
GROUP BY time_s, series;
DELETE FROM phase_total
WHERE ?1 = 600 AND step_s = ?1 AND time_s < ?2
  AND time_s >= (SELECT functions_from_s FROM tier WHERE step_s = ?1)
  AND (site, peer, size_class) <> (0, -1, 0);

DELETE FROM function_usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM program_usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM stack_usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM program_stacks WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM stack_tree WHERE ?1 = 3600 AND hour_s < ?2;
UPDATE tier SET functions_from_s = max(functions_from_s, ?2) WHERE step_s = ?1;
