-- Spearman correlation of each signature feature between two normalizations; every pair is listed once.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.discretization, e.name AS feature, e.first_group AS first_normalization, e.second_group AS second_normalization,
  e.value AS correlation, c.result_key
FROM experiment_cells c
JOIN evaluations e ON e.key = c.result_key
WHERE c.role = 'stability' AND e.part = 'correlation'
