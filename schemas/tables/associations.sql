CREATE TABLE associations (
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase; like the next four, set for gmm_group only.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  variable STRING COMMENT 'A batch variable, or gmm_group.',
  other STRING COMMENT 'What it was tested against.',
  other_role STRING COMMENT 'batch, outcome or clinical.',
  test STRING COMMENT 'chi-squared, point-biserial, anova or log-rank.',
  statistic DOUBLE COMMENT 'Chi-squared, r or F.',
  p_value DOUBLE COMMENT 'Not corrected for multiple tests.',
  n_subjects INT COMMENT 'People with both values.',
  redundant BOOLEAN COMMENT 'Whether one of the two determines the other.'
) COMMENT 'Batch variables and GMM groups against each other and clinical variables, on one scan per person.'
