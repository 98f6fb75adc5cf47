-- Gini importance of a forest's 50 leading predictors, averaged over folds.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.name AS feature, e.value AS importance, c.result_key
FROM experiment_cells c
JOIN evaluations e ON e.key = c.result_key
WHERE c.role = 'cell' AND e.part = 'importance'
