CREATE TABLE exclusions (
  experiment STRING COMMENT 'The name of the experiment.',
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'Set when a method left the comparison.',
  discretization STRING COMMENT 'The discretization of that method.',
  person_id STRING COMMENT 'Set when a visit left the comparison.',
  scan_id STRING COMMENT 'Its scan; null when the visit has no features to compare.',
  reason STRING COMMENT 'Why.'
) COMMENT 'Scans and methods that experiments left out, so that methods share their subjects.'
