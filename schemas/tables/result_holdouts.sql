CREATE TABLE result_holdouts (
  key STRING COMMENT 'The result_key.',
  model STRING COMMENT 'The model, such as cox or forest.',
  model_key STRING COMMENT 'Hash of the estimates of the model that was scored.',
  n_subjects INT COMMENT 'People scored.',
  n_events INT COMMENT 'Those with the event, or in the positive one of two classes.',
  n_unscored INT COMMENT 'People with an outcome whose batch was too small to enrol.',
  enrolled ARRAY<STRING> COMMENT 'The batch levels that were enrolled from the unlabelled scans of the test set.',
  cut_off DOUBLE COMMENT 'Survival: the median training risk, above which a patient is in the high risk group.'
) COMMENT 'Every scoring of a model on a test set; read it through test_sets. Append-only.'
