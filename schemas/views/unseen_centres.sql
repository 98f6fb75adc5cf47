-- The score at each held-out centre, beside the cross-validated score within the training centres (validation_value).
-- Only the recommended cell has rows, unless the experiment sets leave_one_centre_out or train_centres.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.metric, e.centre, e.validation_value, e.value, e.ci_low, e.ci_high, e.n_subjects,
  nullif(concat_ws('; ', e.note, c.note), '') AS note, c.result_key
FROM experiment_cells c
JOIN result_centres e ON e.key = c.result_key
WHERE c.role IN ('cell', 'new_centre')
