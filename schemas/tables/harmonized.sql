CREATE TABLE harmonized (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan.',
  sequence STRING COMMENT 'The sequence of the scan.',
  phase STRING COMMENT 'The phase of the scan.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization.',
  key STRING COMMENT 'The row of vectors; null in the one row of a scan that has none.',
  names_key STRING COMMENT 'As in that row.',
  fitted BOOLEAN COMMENT 'Whether the fit, or an enrolment, learned from this scan.'
) COMMENT 'The harmonized vectors of each scan. Append-only.'
