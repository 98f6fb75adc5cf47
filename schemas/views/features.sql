-- One row per feature value of every current vector, unharmonized (harmonization = 'none') and harmonized.
-- An undefined value is null, and reason says why.
SELECT
  c.scan_id, s.centre, s.subject, s.visit,
  c.sequence, c.phase, c.region, c.normalization, c.discretization, c.harmonization,
  n.feature,
  try_element_at(v.vector, n.position) AS value,
  CASE WHEN try_element_at(v.vector, n.position) IS NULL THEN v.reason END AS reason
FROM vectors v
JOIN current_vectors c ON c.key = v.key
JOIN scans s ON s.scan_id = c.scan_id
JOIN feature_names n ON n.names_key = v.names_key
