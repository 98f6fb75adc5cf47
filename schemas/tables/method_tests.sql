CREATE TABLE method_tests (
  experiment STRING COMMENT 'The name of the experiment.',
  protocol STRING COMMENT 'nested or as-published.',
  cohort STRING COMMENT 'all, a level of the cohorts column, or trained at CENTRE.',
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  metric STRING COMMENT 'The metric whose values over folds or centre pairs are compared.',
  first_group STRING COMMENT 'normalization/harmonization; null for the Kruskal-Wallis test of all methods.',
  second_group STRING COMMENT 'The method that the Mann-Whitney test compares it with.',
  p_value DOUBLE COMMENT 'For a pair, after Bonferroni correction. Folds are not independent, so it is too small.'
) COMMENT 'The cardiac paper''s rank tests between methods.'
