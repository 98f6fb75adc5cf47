-- One row per model and scan of its test set. score is the log relative hazard, the probability of the positive class,
-- or with more classes that of the true one. For survival, predicted is the risk group at the training cut-off.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.person_id, e.scan_id, e.centre, e.follow_up, e.observed, e.predicted, e.score, c.result_key
FROM experiment_cells c
JOIN result_predictions e ON e.key = c.result_key
WHERE c.role = 'test'
