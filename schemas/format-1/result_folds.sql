-- Format 1 kept every kind of result row in one table.
SELECT
  key, model, repetition, fold, name AS metric, value, n_subjects, n_features AS n_predictors,
  features AS signature, note
FROM evaluations
WHERE part = 'fold'
