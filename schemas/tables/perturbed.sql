CREATE TABLE perturbed (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan.',
  sequence STRING COMMENT 'The sequence of the scan.',
  phase STRING COMMENT 'The phase of the scan.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W.',
  mean_key STRING COMMENT 'The row of vectors with each feature''s mean over the perturbations; null with fewer than two.',
  sd_key STRING COMMENT 'The row with its standard deviation.',
  names_key STRING COMMENT 'As in those rows.',
  n_perturbations INT COMMENT 'The perturbations that gave features.',
  n_skipped INT COMMENT 'Those that gave none, as when nothing was left of the region.',
  reason STRING COMMENT 'The commonest reason for skipping one.'
) COMMENT 'A summary of the perturbations of each scan and region. Append-only.'
