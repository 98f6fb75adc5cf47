CREATE TABLE table_rows (
  version STRING COMMENT 'Hash of the content of a feature table and the settings that it was read with.',
  line INT COMMENT 'Row number in the file; null for the one row that describes the whole file.',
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
  features ARRAY<STRING> COMMENT 'For the whole file: the feature names; null when it was refused.',
  reason STRING COMMENT 'The problem, or the repairs and flags of what was accepted.'
) COMMENT 'What was read from each version of a feature table, without the values. Append-only.'
