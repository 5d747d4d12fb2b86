-- Sums the windows of step ?1 in [?3, ?4) into windows of step ?2. total() cannot overflow, which
-- sum() could on what an agent claims.

INSERT INTO observed
SELECT ?2, time_s / ?2 * ?2, node, min(first_sequence), max(last_sequence), sum(span_ns)
FROM observed WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, node;

INSERT INTO coverage
SELECT ?2, time_s / ?2 * ?2, node, event, sum(enabled_ns), sum(running_ns)
FROM coverage WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, node, event;

-- A thread that is free to move visits every CPU in time, so long windows keep only a fixed one.
-- Unsampled time is on CPU -1 of thread 0 and function 0, and must not be mixed with samples.
INSERT INTO usage
SELECT ?2, time_s / ?2 * ?2, series, event,
       CASE WHEN min(cpu) = max(cpu) THEN cpu ELSE -1 END,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj), sum(job_error_uj)
FROM usage WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, series, event,
         CASE WHEN ?2 < 600 OR (event = 0 AND (SELECT thread FROM series WHERE id = series) = 0)
              THEN cpu END;

INSERT INTO function_usage
SELECT ?2, time_s / ?2 * ?2, series, function, event,
       CASE WHEN min(cpu) = max(cpu) THEN cpu ELSE -1 END,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj)
FROM function_usage WHERE ?2 < 3600 AND step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, series, function, event, CASE WHEN ?2 < 600 OR function = 0 THEN cpu END;

INSERT INTO program_usage
SELECT ?2, time_s / ?2 * ?2, series, function, event, sampled,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj)
FROM program_usage WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, series, function, event, sampled;

INSERT INTO stack_usage
SELECT ?2, time_s / ?2 * ?2, series, event,
       CASE WHEN min(cpu) = max(cpu) THEN cpu ELSE -1 END,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj),
       merge_stacks(amount, energy_uj, packed)
FROM stack_usage WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4 AND (?2 < 3600 OR event = 0)
GROUP BY 2, series, event, samples > 0, CASE WHEN ?2 < 600 THEN cpu END;

INSERT INTO program_stacks
SELECT ?2, time_s / ?2 * ?2, series, event,
       sum(samples), sum(amount), sum(energy_uj), sum(idle_uj), sum(error_uj),
       merge_stacks(amount, energy_uj, packed)
FROM program_stacks WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, series, event, samples > 0;

INSERT INTO phase_total
SELECT ?2, time_s / ?2 * ?2, series, site, peer, size_class,
       CAST(total(calls) AS INTEGER), CAST(total(wall_ns) AS INTEGER),
       CAST(total(self_ns) AS INTEGER), CAST(total(bytes) AS INTEGER),
       CAST(total(messages) AS INTEGER), CAST(total(nested_ns) AS INTEGER),
       sum(energy_uj), sum(error_uj), sum(samples)
FROM phase_total WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, series, site, peer, size_class;

INSERT INTO energy
SELECT ?2, time_s / ?2 * ?2, domain, sum(span_ns), sum(unfitted_ns),
       sum(attributed_uj), sum(idle_uj), sum(other_uj),
       sum(idle_error_uj), sum(other_error_uj), sum(misfit_uj), sum(cut_error_uj)
FROM energy WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, domain;

INSERT INTO energy_rule
SELECT ?2, time_s / ?2 * ?2, process, rule, name, sum(energy_uj)
FROM energy_rule WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, process, rule, name;

INSERT INTO gpu_usage
SELECT ?2, time_s / ?2 * ?2, series, gpu, max(in_total), min(first_s), max(until_s),
       sum(rated_ns), sum(busy_ns), max(memory_bytes), max(metered), sum(energy_uj), sum(idle_uj),
       sum(error_uj)
FROM gpu_usage WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, series, gpu;

INSERT INTO memory
SELECT ?2, time_s / ?2 * ?2, node, sum(span_ns), sum(bytes),
       CASE WHEN count(read_bytes) = count(*) THEN sum(read_bytes) END
FROM memory WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, node;

INSERT INTO loss
SELECT ?2, time_s / ?2 * ?2, node, process, kind, CAST(total(count) AS INTEGER)
FROM loss WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, node, process, kind;

INSERT INTO meter_gap
SELECT ?2, time_s / ?2 * ?2, node, domain, reason, max(in_total), sum(span_ns)
FROM meter_gap WHERE step_s = ?1 AND time_s >= ?3 AND time_s < ?4
GROUP BY 2, node, domain, reason;

INSERT OR REPLACE INTO series_seen
SELECT series, max(time_s) FROM (
    SELECT series, time_s FROM usage WHERE ?2 = 3600 AND step_s = ?2 AND time_s >= ?3
    UNION ALL
    SELECT series, time_s FROM program_usage WHERE ?2 = 3600 AND step_s = ?2 AND time_s >= ?3
    UNION ALL
    SELECT series, time_s FROM stack_usage WHERE ?2 = 3600 AND step_s = ?2 AND time_s >= ?3
    UNION ALL
    SELECT series, time_s FROM gpu_usage WHERE ?2 = 3600 AND step_s = ?2 AND time_s >= ?3
    UNION ALL
    SELECT series, time_s FROM phase_total WHERE ?2 = 3600 AND step_s = ?2 AND time_s >= ?3)
GROUP BY series;

UPDATE tier SET closed_until_s = ?4 WHERE step_s = ?2;
