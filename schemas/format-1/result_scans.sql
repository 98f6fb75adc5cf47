-- Format 1 kept every kind of result row in one table.
SELECT
  key, person_id, scan_id, vector_keys
FROM evaluations
WHERE part = 'subject'
