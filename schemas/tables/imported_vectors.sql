CREATE TABLE imported_vectors (
  scan_id STRING COMMENT 'The scan.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  sequence STRING COMMENT 'The sequence of the scan.',
  phase STRING COMMENT 'The phase of the scan.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  key STRING COMMENT 'Its row of vectors.'
) COMMENT 'The vectors that the feature tables give today.'
