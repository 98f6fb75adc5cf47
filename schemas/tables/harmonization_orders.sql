CREATE TABLE harmonization_orders (
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  batch_order ARRAY<STRING> COMMENT 'The order; a greedy search also lists beginnings of orders.',
  score INT COMMENT 'Pairs of feature and batch variable still affected after it.',
  chosen BOOLEAN COMMENT 'Whether the fit uses it.'
) COMMENT 'Every order of the batch variables that OPNested scored.'
