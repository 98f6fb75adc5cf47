-- Held-out predictions, one row per cell, model and scan. scores and folds have an entry per repeat, and score is their mean:
-- the log relative hazard, the probability of the positive class, or with more classes that of the true one.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.model = c.primary_model AS is_primary, e.person_id, e.scan_id, e.centre,
  e.follow_up, e.observed, e.predicted, e.score, e.scores, e.folds, c.result_key
FROM experiment_cells c
JOIN result_predictions e ON e.key = c.result_key
WHERE c.role = 'cell'
