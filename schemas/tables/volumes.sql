CREATE TABLE volumes (
  key STRING COMMENT 'Content key of this image, mask or tissue map.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  data BINARY COMMENT 'Geometry and compressed voxels.'
) COMMENT 'Voxels, one cell per image or mask. Append-only.'
TBLPROPERTIES (
  'parquet.block.size' = '262144',
  'parquet.page.size.row.check.min' = '1',
  'parquet.page.size.row.check.max' = '1',
  'parquet.block.size.row.check.min' = '1',
  'parquet.block.size.row.check.max' = '1',
  'parquet.enable.dictionary' = 'false',
  'parquet.column.statistics.enabled' = 'false'
)
