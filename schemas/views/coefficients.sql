-- The terms of each regression in the models view. A score is intercept plus the sum of coefficient * (value - mean) / sd.
-- ratio is a hazard, rate or odds ratio per training SD, or of a level against reference_level. An elastic net lists the predictors that it kept.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.class_name, e.position, e.predictor, e.source, e.reference_level, e.mean, e.sd, e.coefficient, e.intercept,
  e.ratio, e.ci_low, e.ci_high, e.optimistic, e.proportional_hazards_p, e.volume_correlation, e.volume_in_disguise, c.result_key
FROM experiment_cells c
JOIN result_terms e ON e.key = c.result_key
WHERE c.role = 'model'
