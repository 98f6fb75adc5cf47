CREATE TABLE current_tables (
  item STRING COMMENT 'The file name of a feature table in the study file.',
  version STRING COMMENT 'Its last accepted version in table_rows.'
) COMMENT 'The version of each feature table that is in use.'
