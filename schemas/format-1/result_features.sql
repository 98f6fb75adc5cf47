-- Format 1 kept every kind of result row in one table.
SELECT
  key, name AS feature, CASE WHEN part = 'signature' THEN note IS NULL END AS in_signature,
  CASE WHEN part = 'signature' THEN value END AS coefficient, share AS fold_share,
  CASE WHEN part = 'importance' THEN value END AS importance
FROM evaluations
WHERE part IN ('signature', 'importance')
