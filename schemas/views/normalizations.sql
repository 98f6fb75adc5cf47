-- One row per scan and normalization, or per region too with over: region: the map behind the current features.
-- A scan whose only normalization is none has no row.
SELECT
  c.scan_id, s.centre, s.subject, s.visit, s.sequence, s.phase, m.region, c.normalization,
  m.fitted_over, m.voxel_count, m.slope, m.intercept, m.landmarks, m.fit_key, m.flag,
  m.quantiles_before, m.quantiles_after, m.intensity_map
FROM intensity_maps m
JOIN (SELECT DISTINCT scan_id, normalization, map_key FROM raw_vectors WHERE stage = 'extract') c ON c.map_key = m.key
JOIN scans s ON s.scan_id = c.scan_id
