-- The score at each held-out centre, beside the cross-validated score of the same cell (validation_value).
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, e.name AS metric, e.centre, v.value AS validation_value, e.value, e.ci_low, e.ci_high, e.n_subjects,
  nullif(concat_ws('; ', e.note, c.note), '') AS note, c.result_key
FROM experiment_cells c
JOIN evaluations e ON e.key = c.result_key
JOIN evaluations v ON v.key = e.key AND v.part = 'score' AND v.model = e.model AND v.name = e.name
WHERE c.role = 'cell' AND e.part = 'centre_score'
