-- Calibration curves of binary classification: out-of-fold probabilities in ten bins, against the observed share.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.model, CAST(least(floor(e.score * 10), 9) AS INT) AS bin, count(*) AS n_scans, avg(e.score) AS predicted_share,
  avg(CAST(CASE WHEN e.observed = e.positive THEN 1 ELSE 0 END AS DOUBLE)) AS observed_share, c.result_key
FROM experiment_cells c
JOIN result_predictions e ON e.key = c.result_key
WHERE c.role = 'cell' AND c.kind = 'classification' AND e.positive IS NOT NULL
GROUP BY ALL
