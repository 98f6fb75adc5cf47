-- What each preprocessing step measured on the current scans.
SELECT DISTINCT f.scan_id, f.person_id, f.step, f.part, f.figure, f.value
FROM preprocessing_figures f JOIN current_tasks t ON t.key = f.task
