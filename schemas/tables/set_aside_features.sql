CREATE TABLE set_aside_features (
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  feature STRING COMMENT 'The feature.',
  reason STRING COMMENT 'Constant, constant within each batch, or too seldom observed.'
) COMMENT 'Features that a harmonization returns unchanged.'
