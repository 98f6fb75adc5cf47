CREATE TABLE result_centres (
  key STRING COMMENT 'The result_key.',
  model STRING COMMENT 'The model, such as cox or forest.',
  metric STRING COMMENT 'The metric.',
  centre STRING COMMENT 'The held-out centre.',
  validation_value DOUBLE COMMENT 'The cross-validated score within the training centres.',
  value DOUBLE COMMENT 'The score at the centre.',
  ci_low DOUBLE COMMENT 'Lower end of the 95% interval.',
  ci_high DOUBLE COMMENT 'Upper end of the 95% interval.',
  n_subjects INT COMMENT 'People scored.',
  note STRING COMMENT 'Who could not be scored, and why.'
) COMMENT 'Scores at held-out centres; read it through unseen_centres. Append-only.'
