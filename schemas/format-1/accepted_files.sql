-- A receipt was key:member, or a JSON list of the key, the member and the fields of the assignment.
SELECT person_id, source, coalesce(listed ->> 0, split_part(receipt, ':', 1)) AS key,
  CAST(coalesce(listed ->> 1, split_part(receipt, ':', 2)) AS INT) AS member,
  coalesce(stated ->> 4, '') AS anchor,
  CASE WHEN listed IS NULL THEN '' ELSE CAST(json_merge_patch('{}', json_object(
    'centre', stated ->> 0, 'subject', stated ->> 1, 'role', stated ->> 2, 'row', nullif(stated ->> 5, ''),
    'cell', nullif(stated ->> 6, ''), 'visit', stated ->> 7, 'sequence', stated ->> 8, 'phase', stated ->> 9,
    'region', stated ->> 10, 'plane', stated ->> 11, 'frame', stated -> 12, 'transform_to', stated ->> 13,
    'strict', nullif(CAST(stated ->> 14 AS BOOLEAN), false), 'attributes', stated -> 15
  )) AS VARCHAR) END AS assignment,
  coalesce(stated ->> 3, '') AS path
FROM (
  SELECT *, CASE WHEN starts_with(receipt, '[') THEN CAST(receipt AS JSON) END AS listed, listed -> 2 AS stated
  FROM (SELECT person_id, source, unnest(receipts) AS receipt FROM receipts)
)
