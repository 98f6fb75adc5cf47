CREATE TABLE table_files (
  kind STRING COMMENT 'sheet or features.',
  item STRING COMMENT 'The file name of a sheet or feature table in the study file.',
  version STRING COMMENT 'For a feature table: hash of its content, its settings and its rows of imported_rows.',
  features ARRAY<STRING> COMMENT 'For a feature table: the names of its features.',
  notes STRING COMMENT 'For a feature table: what was assumed or left out in reading it.',
  centre_assumed BOOLEAN COMMENT 'Whether a sheet states no centre, and took the only one of the study.',
  ending STRING COMMENT 'JSON: its number of rows and short hashes of its end, which show a copy that was cut short.'
) COMMENT 'The last accepted version of each sheet and feature table.'
