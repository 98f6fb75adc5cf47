-- One row per cell, model and metric of every experiment. Intervals resample people; is_primary marks the score that ranks methods.
-- With several centres, c_index, auc and balanced_accuracy compare patients of one centre only; NAME_pooled does not.
-- NAME_unseen is measured at held-out centres, and NAME_test on the declared test set, for the recommended cell alone.
-- The interval of NAME_null would hold 95% of shuffled-label scores.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.metric, e.value, e.ci_low, e.ci_high, e.n_subjects,
  e.model = c.primary_model AND e.metric = c.primary_metric AS is_primary,
  CASE WHEN e.metric LIKE '%unseen' THEN nullif(concat_ws('; ', e.note, c.note), '') ELSE e.note END AS note,
  c.result_key
FROM experiment_cells c
JOIN result_scores e ON e.key = c.result_key
WHERE c.role IN ('cell', 'test')
