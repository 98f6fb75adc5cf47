-- One row per extracted vector: the grey levels of its unfiltered region after discretization.
SELECT
  e.scan_id, s.centre, s.subject, s.visit,
  e.sequence, e.phase, e.region, e.normalization, e.discretization, e.grey_levels
FROM extracted e
JOIN current_tasks t ON t.key = e.task
JOIN scans s ON s.scan_id = e.scan_id
WHERE e.key IS NOT NULL
