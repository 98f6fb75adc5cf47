CREATE TABLE volume_addresses (
  key STRING COMMENT 'The row of volumes.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  file STRING COMMENT 'The data file of volumes that holds it.',
  row_group INT COMMENT 'Its row group in that file, counted from 0.',
  row INT COMMENT 'Its place in that row group, counted from 0.'
) COMMENT 'Where each volume is stored, so that finding one opens no other file.'
