-- Checks of each model's whole score on its training rows: its Spearman correlation with the region's volume,
-- and for survival the p-value for a hazard ratio that changes with time. coefficients has both for each predictor.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, max(CASE WHEN e.metric = 'volume_correlation' THEN e.value END) AS volume_correlation,
  max(CASE WHEN e.metric = 'proportional_hazards_p' THEN e.value END) AS proportional_hazards_p, c.result_key
FROM experiment_cells c
JOIN result_scores e ON e.key = c.result_key
WHERE c.role = 'model'
GROUP BY ALL
