-- One row per cell, model and held-out fold. value is null where the fold has one class or no comparable pair.
-- note says empty signature or failed fit, in which case the fold predicted the same for everyone.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.repetition, e.fold, e.metric, e.value, e.n_subjects,
  e.n_predictors, e.signature, e.note, c.result_key
FROM experiment_cells c
JOIN result_folds e ON e.key = c.result_key
WHERE c.role = 'cell'
