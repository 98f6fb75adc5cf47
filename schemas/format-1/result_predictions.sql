-- Format 1 kept every kind of result row in one table.
SELECT
  key, model, person_id, scan_id, centre, name AS positive, observed, predicted, follow_up, value AS score,
  samples AS scores, folds
FROM evaluations
WHERE part = 'prediction'
