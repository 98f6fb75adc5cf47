CREATE TABLE table_files (
  kind STRING COMMENT 'sheet or features.',
  item STRING COMMENT 'The file name of a sheet or feature table in the study file.',
  version STRING COMMENT 'Hash of its content, its settings and the rows that it gave; null if it must be parsed on each run.',
  features ARRAY<STRING> COMMENT 'For a feature table: the names of its features.',
  notes STRING COMMENT 'What was assumed or left out in reading it.',
  centre_assumed BOOLEAN COMMENT 'Whether a sheet states no centre, and took the only one of the study.',
  ending STRING COMMENT 'JSON: its number of rows, short hashes of three subjects and the lengths of its last cells, which show a copy that was cut short.'
) COMMENT 'The last accepted version of each sheet and feature table.'
