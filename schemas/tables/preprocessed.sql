CREATE TABLE preprocessed (
  scan_id STRING COMMENT 'The scan.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  role STRING COMMENT 'image, region, brain_mask, csf, gm or wm.',
  name STRING COMMENT 'The name of a region; otherwise the role.',
  key STRING COMMENT 'Row of volumes; null for a scan that was refused.'
) COMMENT 'The current output of preprocessing. Empty when every step is off.'
