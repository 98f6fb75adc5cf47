-- Cells and baselines that could not be evaluated, with the cause and remedy.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  c.role, e.failure AS reason, c.result_key
FROM experiment_cells c
JOIN result_status e ON e.key = c.result_key
WHERE e.failure IS NOT NULL
