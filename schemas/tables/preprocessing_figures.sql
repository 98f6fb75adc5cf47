CREATE TABLE preprocessing_figures (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  person_id STRING COMMENT 'Hash of centre and subject.',
  scan_id STRING COMMENT 'The scan.',
  step STRING COMMENT 'reorient, reconstruct, register, brain_extraction, bias_correction or regions.',
  part STRING COMMENT 'The region, or the plane of the stack, that the figure concerns; else null.',
  figure STRING COMMENT 'Its name, such as sharpness or volume_ml.',
  value DOUBLE COMMENT 'Its value; 1 or 0 for yes or no.'
) COMMENT 'What each preprocessing step measured. Append-only.'
