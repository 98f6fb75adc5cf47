-- Format 1 kept every kind of result row in one table.
SELECT
  key, model, recipe
FROM evaluations
WHERE part = 'recipe'
