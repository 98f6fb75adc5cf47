-- Format 1 kept every kind of result row in one table.
SELECT
  key, max(CASE WHEN part = 'failure' THEN note END) AS failure
FROM evaluations
GROUP BY key
