CREATE TABLE result_contrasts (
  key STRING COMMENT 'The result_key.',
  quantity STRING COMMENT 'What is compared: volume, divergence or a feature.',
  first_group STRING COMMENT 'A centre, family or normalization; null for a test of all groups.',
  second_group STRING COMMENT 'The group that it is compared with.',
  p_value DOUBLE COMMENT 'Of a rank test.',
  correlation DOUBLE COMMENT 'Spearman''s, of a feature between two normalizations.'
) COMMENT 'Comparisons of two groups; read it through group_tests and feature_stability. Append-only.'
