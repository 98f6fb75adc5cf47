CREATE TABLE result_scans (
  key STRING COMMENT 'The result_key.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan; the first of them when sequences or phases are combined.',
  vector_keys ARRAY<STRING> COMMENT 'The rows of vectors that the result read for the scan.'
) COMMENT 'The scans of every evaluation; read it through result_subjects. Append-only.'
