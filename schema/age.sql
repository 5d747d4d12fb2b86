-- Deletes the windows of step ?1 from before ?2, apart from what age_functions.sql deletes.

DELETE FROM observed WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM coverage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM phase_total WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM energy WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM gpu_usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM memory WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM energy_rule WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM loss WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM meter_gap WHERE step_s = ?1 AND time_s < ?2;
UPDATE tier SET kept_from_s = max(kept_from_s, ?2) WHERE step_s = ?1;
