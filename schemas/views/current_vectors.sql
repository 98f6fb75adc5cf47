-- The usable vectors that the inputs and the study file call for today. key is the row of vectors, and map_key the row of
-- intensity_maps that normalized the image of an extracted one. stage is tables, extract or harmonize.
SELECT * FROM raw_vectors
UNION ALL
SELECT
  h.scan_id, h.person_id, h.sequence, h.phase, h.region, h.normalization, h.discretization, h.harmonization,
  h.key, h.names_key, CAST(NULL AS STRING) AS map_key, 'harmonize' AS stage
FROM harmonized h JOIN current_tasks t ON t.key = h.task
WHERE h.names_key IS NOT NULL
