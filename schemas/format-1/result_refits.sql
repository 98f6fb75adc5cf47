-- Format 1 kept every kind of result row in one table.
SELECT
  key, first_group AS normalization, second_group AS harmonization, model, name AS metric, value, ci_low,
  ci_high
FROM evaluations
WHERE part = 'stable_score'
