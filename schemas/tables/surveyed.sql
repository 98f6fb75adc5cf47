CREATE TABLE surveyed (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan; null in the one row that every task writes.',
  region STRING COMMENT 'The region that the map was fitted to; null when it serves the whole scan.',
  normalization STRING COMMENT 'The image normalization.',
  map_key STRING COMMENT 'The row of intensity_maps.',
  fitted_over STRING COMMENT 'As in that row.'
) COMMENT 'The maps and landmarks of the reference set, which standards are learned from. Append-only.'
