-- The current output of preprocessing. Empty when every step is off.
SELECT o.scan_id, o.person_id, o.role, o.name, o.key, o.reason
FROM preprocessing_outputs o JOIN current_tasks t ON t.key = o.task
