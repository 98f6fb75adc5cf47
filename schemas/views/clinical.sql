-- One row per subject, visit and declared clinical column. A value on which two sheets disagree is null.
SELECT
  person_id, centre, subject, visit, name,
  CASE WHEN count(DISTINCT value) = 1 THEN min(value) END AS value,
  CASE WHEN count(DISTINCT value) = 1 THEN min(number) END AS number
FROM clinical_history
WHERE replaced IS NULL
GROUP BY person_id, centre, subject, visit, name
