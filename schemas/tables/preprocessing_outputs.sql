CREATE TABLE preprocessing_outputs (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan.',
  role STRING COMMENT 'image, region, brain_mask, csf, gm or wm.',
  name STRING COMMENT 'The name of a region; otherwise the role.',
  key STRING COMMENT 'Row of volumes; null for a scan or region that was refused.',
  reason STRING COMMENT 'Why it was refused.'
) COMMENT 'The volumes that preprocessing made of each visit. Append-only.'
