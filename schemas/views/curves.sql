-- The recommended cell's time-dependent AUC and Brier score, and its ROC, calibration and decision curves.
-- sample is test, or cross-validation for the first repeat's out-of-fold predictions, which do not allow for the cell's having been picked.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  c.primary_model AS model, CASE WHEN c.role = 'test' THEN 'test' ELSE 'cross-validation' END AS sample,
  e.curve, e.series, e.day, e.x, e.y, e.ci_low, e.ci_high, e.n_subjects, c.result_key
FROM experiment_cells c
JOIN result_curves e ON e.key = c.result_key
WHERE c.role IN ('curves', 'test')
