-- Deletes the function and stack rows of step ?1 from before ?2.

DELETE FROM function_usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM program_usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM stack_usage WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM program_stacks WHERE step_s = ?1 AND time_s < ?2;
DELETE FROM stack_tree WHERE ?1 = 3600 AND hour_s < ?2;
UPDATE tier SET functions_from_s = max(functions_from_s, ?2) WHERE step_s = ?1;
