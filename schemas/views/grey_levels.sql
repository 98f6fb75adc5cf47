-- One row per extracted vector: the grey levels of its unfiltered region after discretization.
SELECT
  c.scan_id, s.centre, s.subject, s.visit,
  c.sequence, c.phase, c.region, c.normalization, c.discretization, v.grey_levels
FROM vectors v
JOIN current_vectors c ON c.key = v.key
JOIN scans s ON s.scan_id = c.scan_id
WHERE c.stage = 'extract'
