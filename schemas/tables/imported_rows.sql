CREATE TABLE imported_rows (
  item STRING COMMENT 'The feature table, as table_files names it.',
  line INT COMMENT 'Row number in the file, for a row that has a reason or shares its scan with a rival row.',
  scan_id STRING COMMENT 'The scan.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  centre STRING COMMENT 'The centre of the subject.',
  subject STRING COMMENT 'The identifier that the centre gave the person.',
  visit STRING COMMENT 'The time point, or none.',
  sequence STRING COMMENT 'The sequence, or none.',
  phase STRING COMMENT 'The phase, or none.',
  region STRING COMMENT 'The region, or none.',
  normalization STRING COMMENT 'The image normalization that the table states, or none.',
  discretization STRING COMMENT 'The discretization that the table states, or none.',
  attributes STRING COMMENT 'JSON: the declared columns of the row.',
  key STRING COMMENT 'Its row of vectors; null in a row that reports a problem.',
  reason STRING COMMENT 'The problem, or the values that an accepted row lacks.'
) COMMENT 'The rows of the last accepted version of each feature table, without their values.'
