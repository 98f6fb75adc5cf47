CREATE TABLE result_scores (
  key STRING COMMENT 'The result_key.',
  model STRING COMMENT 'The model, such as cox or forest.',
  metric STRING COMMENT 'The metric.',
  value DOUBLE COMMENT 'The score.',
  ci_low DOUBLE COMMENT 'Lower end of the 95% interval.',
  ci_high DOUBLE COMMENT 'Upper end of the 95% interval.',
  n_subjects INT COMMENT 'People scored.',
  n_folds INT COMMENT 'On a model''s first metric: its folds, over all repeats.',
  n_failed_folds INT COMMENT 'Those with a failed fit or an empty signature.',
  note STRING COMMENT 'A verdict, a caveat, or what went wrong in folds.',
  samples ARRAY<DOUBLE> COMMENT 'On the score that ranks: its values in folds or centre pairs, which rank tests compare.',
  in_bag ARRAY<DOUBLE> COMMENT 'On the score that ranks: its resamples, which compared cells share.',
  out_of_bag ARRAY<DOUBLE> COMMENT 'Their counterparts, on which a choice made in each resample is judged.'
) COMMENT 'Scores of cells and baselines; read it through results and baselines. Append-only.'
