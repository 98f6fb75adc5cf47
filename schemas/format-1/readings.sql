-- Ingestion kept its outcomes in volumes, beside those of preprocessing.
SELECT task AS key, person_id, 1 AS version, details ->> 'key' AS volume_key, details ->> 'blank' AS gaps_key,
  details ->> 'refused' AS refusal, details
FROM volumes WHERE json_exists(details, '$.overhang') OR json_exists(details, '$.content')
