CREATE TABLE current_vectors (
  scan_id STRING COMMENT 'The scan.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  sequence STRING COMMENT 'The sequence of the scan.',
  phase STRING COMMENT 'The phase of the scan.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  key STRING COMMENT 'The row of vectors that is current.',
  map_key STRING COMMENT 'For an extracted vector, the row of intensity_maps that normalized its image.',
  stage STRING COMMENT 'tables, extract or harmonize.'
) COMMENT 'The usable vectors that the inputs and the study file call for today.'
