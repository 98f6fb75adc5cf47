-- Features that stability selection chose. in_signature and coefficient (per standard deviation) come from the fit on all subjects;
-- fold_share is the share of training folds that chose the feature. A cell with an empty signature has signature_size 0 in results.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.feature, e.in_signature, e.coefficient, e.fold_share, c.result_key
FROM experiment_cells c
JOIN result_features e ON e.key = c.result_key
WHERE c.role = 'cell' AND e.in_signature IS NOT NULL
