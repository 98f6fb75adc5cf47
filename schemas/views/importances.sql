-- Gini importance of a forest's 50 leading predictors, averaged over folds.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.feature, e.importance, c.result_key
FROM experiment_cells c
JOIN result_features e ON e.key = c.result_key
WHERE c.role = 'cell' AND e.importance IS NOT NULL
