CREATE TABLE extracted (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan.',
  sequence STRING COMMENT 'The sequence of the scan.',
  phase STRING COMMENT 'The phase of the scan.',
  region STRING COMMENT 'The region; null for a remark on the whole scan.',
  normalization STRING COMMENT 'The image normalization, or none; null for a remark on them all.',
  discretization STRING COMMENT 'count:N or width:W; null for a remark on a map.',
  key STRING COMMENT 'The row of vectors; null if there is none.',
  names_key STRING COMMENT 'As in that row.',
  map_key STRING COMMENT 'The row of intensity_maps that normalized the image.',
  grey_levels INT COMMENT 'Grey levels of the unfiltered region after discretization.',
  status STRING COMMENT 'accepted, ignored or refused.',
  reason STRING COMMENT 'The cause and remedy, or the flags of what was accepted.'
) COMMENT 'What extraction found for each visit: its vectors, and remarks on its scans, maps and regions. Append-only.'
