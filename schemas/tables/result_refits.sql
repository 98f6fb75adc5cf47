CREATE TABLE result_refits (
  key STRING COMMENT 'The result_key.',
  normalization STRING COMMENT 'The image normalization, or none.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  model STRING COMMENT 'The model, such as cox or forest.',
  metric STRING COMMENT 'The metric.',
  value DOUBLE COMMENT 'The score.',
  ci_low DOUBLE COMMENT 'Lower end of the 95% interval.',
  ci_high DOUBLE COMMENT 'Upper end of the 95% interval.'
) COMMENT 'Scores on the features that are stable across normalizations; read it through stable_refits. Append-only.'
