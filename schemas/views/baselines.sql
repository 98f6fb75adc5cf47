-- Scores of the clinical-only, volume-only and centre-only models, on the subjects and folds of the cells beside them.
-- The clinical model is also scored on a declared test set, in metrics that end in _test.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  replace(c.role, '_test', '') AS baseline, e.model, e.metric, e.value, e.ci_low, e.ci_high, e.n_subjects,
  e.model = c.primary_model AND e.metric = c.primary_metric AS is_primary,
  c.result_key
FROM experiment_cells c
JOIN result_scores e ON e.key = c.result_key
WHERE c.role IN ('clinical', 'volume', 'centre', 'clinical_test')
