-- The group, lower or upper, that the mixture of opnested+gmm or opnested-gmm gives each scan.
SELECT
  c.scan_id, c.person_id,
  c.sequence, c.phase, c.region, c.normalization, c.discretization, c.harmonization,
  v.gmm_group
FROM vectors v
JOIN current_vectors c ON c.key = v.key
WHERE v.gmm_group IS NOT NULL
