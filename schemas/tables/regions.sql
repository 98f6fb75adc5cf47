CREATE TABLE regions (
  scan_id STRING COMMENT 'The scan that the region lies in.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  region STRING COMMENT 'Its name in the study file, or none.',
  voxel_count BIGINT COMMENT 'Voxels on the grid of the scan.',
  volume_ml DOUBLE COMMENT 'Volume of those voxels.',
  source_volume_ml DOUBLE COMMENT 'Volume as delivered: of the contours, or of the mask on its own grid.',
  lesions INT COMMENT 'Disconnected pieces as delivered; voxels that share a corner are connected.',
  touches_border BOOLEAN COMMENT 'Whether the region reaches a face of the image.',
  mask_key STRING COMMENT 'Key of its mask, on the grid of the scan, in volumes.'
) COMMENT 'One row per scan and accepted region.'
