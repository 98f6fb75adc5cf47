CREATE TABLE result_divergences (
  key STRING COMMENT 'The result_key.',
  first_centre STRING COMMENT 'One centre.',
  second_centre STRING COMMENT 'The other.',
  family STRING COMMENT 'The feature family.',
  n_features INT COMMENT 'Its features.',
  mean_divergence DOUBLE COMMENT 'Their mean divergence.',
  sd_divergence DOUBLE COMMENT 'Its standard deviation.',
  share_similar DOUBLE COMMENT 'The share under the threshold.',
  null_share DOUBLE COMMENT 'That share with shuffled labels.'
) COMMENT 'Divergences by centre pair and feature family; read it through divergences. Append-only.'
