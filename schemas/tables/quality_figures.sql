CREATE TABLE quality_figures (
  scan_id STRING COMMENT 'The scan.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  step STRING COMMENT 'reorient, reconstruct, register, brain_extraction, bias_correction or regions.',
  part STRING COMMENT 'The region, or the plane of the stack, that the figure concerns; else null.',
  figure STRING COMMENT 'Its name, such as sharpness or volume_ml.',
  value DOUBLE COMMENT 'Its value; 1 or 0 for yes or no.'
) COMMENT 'What each preprocessing step measured on the current scans.'
