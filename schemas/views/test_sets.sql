-- One row per model that was scored on a test set; results has its scores, whose metrics end in _test.
-- n_models_scored counts the different models that this lake has ever scored on any of these people. Report it: the best of many is optimistic.
WITH tested AS (
  SELECT DISTINCT s.key, s.person_id, h.model_key FROM result_scans s JOIN result_holdouts h ON h.key = s.key
), counts AS (
  SELECT own.key, count(DISTINCT other.model_key) AS n_models_scored
  FROM tested own JOIN tested other ON other.person_id = own.person_id
  WHERE own.key IN (SELECT result_key FROM experiment_cells)
  GROUP BY own.key
)
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.n_subjects, e.n_events, e.n_unscored, e.enrolled, e.cut_off, n.n_models_scored, c.result_key
FROM experiment_cells c
JOIN result_holdouts e ON e.key = c.result_key
JOIN counts n ON n.key = c.result_key
WHERE c.role = 'test'
