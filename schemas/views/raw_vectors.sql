-- The rows of current_vectors that are not harmonized, with the key of their feature names.
SELECT c.scan_id, c.person_id, c.sequence, c.phase, c.region, c.normalization, c.discretization, c.key, v.names_key
FROM current_vectors c JOIN vectors v ON v.key = c.key
WHERE c.harmonization = 'none'
