-- Each survival model's probability of surviving to a day at a risk of 0, by Breslow's estimate or a Poisson model's own rate.
-- A patient's probability is exp(-cumulative_hazard * exp(risk)). The days are the horizons and a round grid.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  c.primary_model AS model, e.day, e.y AS cumulative_hazard, exp(-e.y) AS survival, c.result_key
FROM experiment_cells c
JOIN result_curves e ON e.key = c.result_key
WHERE c.role = 'model'
