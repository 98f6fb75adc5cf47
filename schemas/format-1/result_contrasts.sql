-- Format 1 kept every kind of result row in one table.
SELECT
  key, name AS quantity, first_group, second_group, CASE WHEN part = 'rank_test' THEN value END AS p_value,
  CASE WHEN part = 'correlation' THEN value END AS correlation
FROM evaluations
WHERE part IN ('rank_test', 'correlation')
