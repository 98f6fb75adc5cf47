-- The unharmonized vectors that the inputs and the study file call for today: extracted, or imported from a table.
SELECT
  e.scan_id, e.person_id, e.sequence, e.phase, e.region, e.normalization, e.discretization, 'none' AS harmonization,
  e.key, e.names_key, e.map_key, 'extract' AS stage
FROM extracted e JOIN current_tasks t ON t.key = e.task
WHERE e.names_key IS NOT NULL
UNION ALL
SELECT
  i.scan_id, i.person_id, i.sequence, i.phase, i.region, i.normalization, i.discretization, 'none' AS harmonization,
  i.key, v.names_key, CAST(NULL AS STRING) AS map_key, 'tables' AS stage
FROM vectors v JOIN imported_vectors i ON i.key = v.key
