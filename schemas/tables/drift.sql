CREATE TABLE drift (
  centre STRING COMMENT 'The centre.',
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  n_fitted INT COMMENT 'People of this centre in the fit or its enrolment.',
  n_later INT COMMENT 'People with harmonized scans that came or changed later.',
  shift_sd DOUBLE COMMENT 'Median absolute difference of feature means, in standard deviations of the fitted scans; sampling noise included.',
  p_value DOUBLE COMMENT 'Permutation test of location and spread over all features; null with fewer than 5 people on a side.',
  drifted BOOLEAN COMMENT 'Significant at 1%, allowing for all the rows of this centre.'
) COMMENT 'Scans delivered since a frozen fit, against those it learned from, per centre and cell.'
