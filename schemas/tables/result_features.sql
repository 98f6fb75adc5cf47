CREATE TABLE result_features (
  key STRING COMMENT 'The result_key.',
  feature STRING COMMENT 'The feature or predictor.',
  in_signature BOOLEAN COMMENT 'Whether selection chose it on all subjects; null without selection.',
  coefficient DOUBLE COMMENT 'Its coefficient there, per standard deviation.',
  fold_share DOUBLE COMMENT 'The share of training folds that chose it.',
  importance DOUBLE COMMENT 'Its Gini importance to a forest, averaged over folds.'
) COMMENT 'What features contribute to a cell''s models; read it through signatures and importances. Append-only.'
