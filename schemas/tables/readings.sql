CREATE TABLE readings (
  key STRING COMMENT 'Hash of the content of some files, and of how they were to be read as an image or mask.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  version INT COMMENT 'The version of the readers.',
  volume_key STRING COMMENT 'Key of the result in volumes; null if it was refused.',
  gaps_key STRING COMMENT 'Key in volumes of the voxels that hold no measurement, if there are any.',
  refusal STRING COMMENT 'Why there is no volume.',
  details STRING COMMENT 'JSON: the hash, grid, repairs and measures of the volume.'
) COMMENT 'What came of reading each image and mask, so that none is read twice. Append-only.'
