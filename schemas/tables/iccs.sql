CREATE TABLE iccs (
  task STRING COMMENT 'Key of the task that wrote the row; the row is in use while current_tasks lists it.',
  sequence STRING COMMENT 'The sequence.',
  phase STRING COMMENT 'The phase.',
  region STRING COMMENT 'The region; for readers, the first that is listed.',
  normalization STRING COMMENT 'The image normalization, or none.',
  discretization STRING COMMENT 'count:N or width:W; none for an imported table.',
  harmonization STRING COMMENT 'The harmonization, or none.',
  source STRING COMMENT 'What varied: perturbations, readers, retest, scanners or centres.',
  names_key STRING COMMENT 'Key of the ordered name list in feature_names, which the arrays follow.',
  icc ARRAY<DOUBLE> COMMENT 'ICC(1,1) for perturbations and ICC(2,1) otherwise, within centres.',
  ci_low ARRAY<DOUBLE> COMMENT 'The lower bound of its 95% interval.',
  ci_high ARRAY<DOUBLE> COMMENT 'The upper bound.',
  n_people ARRAY<INT> COMMENT 'The people who have the feature in every repeat.',
  reason ARRAY<STRING> COMMENT 'Why an ICC is null.',
  n_skipped INT COMMENT 'The perturbations, over all people, that gave no features.'
) COMMENT 'Packed intraclass correlations of each cell and source of variation; see the robustness view. Append-only.'
