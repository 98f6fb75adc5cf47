-- Format 1 kept every kind of result row in one table.
SELECT
  key, model, name AS metric, value, ci_low, ci_high, n_subjects, CAST(NULL AS INT) AS n_folds,
  CAST(NULL AS INT) AS n_failed_folds, note, samples, in_bag, out_of_bag
FROM evaluations
WHERE part = 'score'
