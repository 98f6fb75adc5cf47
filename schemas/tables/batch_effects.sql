CREATE TABLE batch_effects (
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  batch_variable STRING COMMENT 'The batch variable that was tested.',
  n_scans INT COMMENT 'The reference scans that the fit learned from, on which the counts are made.',
  n_features INT COMMENT 'The features tested, those set aside included.',
  n_affected INT COMMENT 'Affected features, in sample.',
  n_affected_held_out INT COMMENT 'The same when each fold of people is harmonized by the fit of the others; null if a fold was refused.',
  n_affected_residualised INT COMMENT 'The same in sample, after a linear fit on the protected covariates is removed.',
  n_components INT COMMENT 'The leading principal components of the standardised features that were tested.',
  n_components_affected INT COMMENT 'Affected components.',
  n_kept_by_drop INT COMMENT 'Features that no batch variable affects; equal in all rows of a cell.'
) COMMENT 'Features that differ between batches (Anderson-Darling p < 0.05), per cell and batch variable.'
