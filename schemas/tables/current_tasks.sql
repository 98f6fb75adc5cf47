CREATE TABLE current_tasks (
  stage STRING COMMENT 'preprocess, derive, survey, extract, harmonize, perturb or robustness.',
  key STRING COMMENT 'Hash of the inputs and settings of one visit or scan.',
  person_id STRING COMMENT 'Hash of centre and subject.'
) COMMENT 'The tasks that the inputs and the study file call for today.'
