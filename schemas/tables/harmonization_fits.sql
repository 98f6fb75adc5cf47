CREATE TABLE harmonization_fits (
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  fit_key STRING COMMENT 'The row of fits that holds the estimates.',
  n_scans INT COMMENT 'The reference scans that it learned from.',
  n_set_aside INT COMMENT 'Features returned unchanged; set_aside_features lists them.',
  n_uncovered INT COMMENT 'Held-out scans with a protected level that their fold had not seen, or a missing protected number.',
  pooled_levels ARRAY<STRING> COMMENT 'The rare levels that were pooled as other.',
  batch_order ARRAY<STRING> COMMENT 'The order that OPNested chose.',
  search STRING COMMENT 'exhaustive, or greedy above six batch variables.',
  gmm_feature STRING COMMENT 'The feature whose mixture groups the scans.',
  n_affected_by_gmm INT COMMENT 'Harmonized features that differ between those groups.',
  notes STRING COMMENT 'Small batches, and why held-out counts are missing.'
) COMMENT 'One row per cell and harmonization that was fitted.'
