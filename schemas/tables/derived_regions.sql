CREATE TABLE derived_regions (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan that the region lies in.',
  region STRING COMMENT 'Its name in the study file.',
  key STRING COMMENT 'Row of volumes that holds its mask; null if it was refused.',
  voxel_count BIGINT COMMENT 'Voxels on the grid of the prepared scan.',
  volume_ml DOUBLE COMMENT 'Volume of those voxels.',
  reason STRING COMMENT 'Why it was refused.'
) COMMENT 'The rings, unions and differences that were made of each scan''s drawn regions. Append-only.'
