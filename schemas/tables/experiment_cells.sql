CREATE TABLE experiment_cells (
  experiment STRING COMMENT 'The name of the experiment.',
  kind STRING COMMENT 'survival, classification, centre-identification or divergence.',
  protocol STRING COMMENT 'nested or as-published.',
  cohort STRING COMMENT 'all, a level of the cohorts column, or trained at CENTRE.',
  sequence STRING COMMENT 'The sequence; several are joined by +.',
  phase STRING COMMENT 'The phase; several are joined by +.',
  region STRING COMMENT 'The region; several are joined by +.',
  normalization STRING COMMENT 'The image normalization, or none; null for a baseline.',
  discretization STRING COMMENT 'count:N, width:W or none; null for a baseline.',
  harmonization STRING COMMENT 'The harmonization, or none; null for a baseline.',
  role STRING COMMENT 'cell; the baselines clinical, volume and centre; volumes, stability, model, new_centre, curves or test; clinical_model and clinical_test for that baseline on a test set.',
  primary_model STRING COMMENT 'The model that ranks the methods.',
  primary_metric STRING COMMENT 'The metric that ranks the methods.',
  n_subjects INT COMMENT 'People in the comparison.',
  note STRING COMMENT 'A caveat that follows from the study file.',
  result_key STRING COMMENT 'The key of its rows in result_status and the other result tables.'
) COMMENT 'The evaluations that the inputs and the study file call for today.'
