-- Spearman correlation of each signature feature between two normalizations; every pair is listed once.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.discretization, e.quantity AS feature, e.first_group AS first_normalization, e.second_group AS second_normalization,
  e.correlation, c.result_key
FROM experiment_cells c
JOIN result_contrasts e ON e.key = c.result_key
WHERE c.role = 'stability'
