CREATE TABLE result_folds (
  key STRING COMMENT 'The result_key.',
  model STRING COMMENT 'The model, such as cox or forest.',
  repetition INT COMMENT 'Repeat of the cross-validation, counted from 1.',
  fold INT COMMENT 'Fold, counted from 1.',
  metric STRING COMMENT 'The metric.',
  value DOUBLE COMMENT 'The score; null where the fold has one class or no comparable pair.',
  n_subjects INT COMMENT 'People scored.',
  n_predictors INT COMMENT 'Predictors of the fold''s model.',
  signature ARRAY<STRING> COMMENT 'The features selected in the fold.',
  note STRING COMMENT 'empty signature or failed fit.'
) COMMENT 'Scores in single folds; read it through folds. Append-only.'
