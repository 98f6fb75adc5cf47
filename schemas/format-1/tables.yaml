# The tables of format 1, which the queries in this folder read.
associations:
  sequence STRING, phase STRING, region STRING, normalization STRING, discretization STRING,
  harmonization STRING, variable STRING, other STRING, other_role STRING, test STRING, statistic DOUBLE,
  p_value DOUBLE, n_subjects INT, redundant BOOLEAN
batch_effects:
  sequence STRING, phase STRING, region STRING, normalization STRING, discretization STRING,
  harmonization STRING, batch_variable STRING, n_scans INT, n_features INT, n_affected INT,
  n_affected_held_out INT, n_affected_residualised INT, n_components INT, n_components_affected INT,
  n_kept_by_drop INT
clinical_history:
  person_id STRING, centre STRING, subject STRING, visit STRING, name STRING, value STRING, number DOUBLE,
  sheet STRING, added BIGINT, replaced BIGINT
companions:
  scan_id STRING, person_id STRING, role STRING, key STRING, details STRING
current_fits:
  stage STRING, slot STRING, key STRING
current_tables:
  item STRING, version STRING
current_vectors:
  scan_id STRING, person_id STRING, sequence STRING, phase STRING, region STRING, normalization STRING,
  discretization STRING, harmonization STRING, key STRING, map_key STRING, stage STRING
deliveries:
  centre STRING, item STRING, status STRING, reason STRING, stage STRING, person_id STRING
drift:
  centre STRING, sequence STRING, phase STRING, region STRING, normalization STRING, discretization STRING,
  harmonization STRING, n_fitted INT, n_later INT, shift_sd DOUBLE, p_value DOUBLE, drifted BOOLEAN
enrolments:
  sequence STRING, phase STRING, region STRING, normalization STRING, discretization STRING,
  harmonization STRING, variable STRING, level STRING, n_scans INT
evaluations:
  key STRING, part STRING, person_id STRING, scan_id STRING, vector_keys ARRAY<STRING>, model STRING,
  name STRING, centre STRING, first_group STRING, second_group STRING, value DOUBLE, ci_low DOUBLE,
  ci_high DOUBLE, spread DOUBLE, share DOUBLE, null_share DOUBLE, n_subjects INT, n_features INT,
  repetition INT, fold INT, features ARRAY<STRING>, follow_up DOUBLE, observed STRING, predicted STRING,
  folds ARRAY<INT>, samples ARRAY<DOUBLE>, in_bag ARRAY<DOUBLE>, out_of_bag ARRAY<DOUBLE>, recipe STRING,
  note STRING
exclusions:
  experiment STRING, sequence STRING, phase STRING, region STRING, normalization STRING,
  discretization STRING, person_id STRING, scan_id STRING, reason STRING
experiment_cells:
  experiment STRING, kind STRING, protocol STRING, cohort STRING, sequence STRING, phase STRING,
  region STRING, normalization STRING, discretization STRING, harmonization STRING, role STRING,
  primary_model STRING, primary_metric STRING, n_subjects INT, note STRING, result_key STRING
feature_names:
  names_key STRING, position INT, feature STRING
files:
  key STRING, member INT, person_id STRING, kind STRING, digest STRING, header STRING, own STRING
fits:
  key STRING, estimates STRING, details STRING, person_ids ARRAY<STRING>, person_id STRING, reason STRING
forgotten:
  tombstone STRING
frozen_fits:
  stage STRING, slot STRING, key STRING
harmonization_fits:
  sequence STRING, phase STRING, region STRING, normalization STRING, discretization STRING,
  harmonization STRING, fit_key STRING, n_scans INT, n_set_aside INT, n_uncovered INT,
  pooled_levels ARRAY<STRING>, batch_order ARRAY<STRING>, search STRING, gmm_feature STRING,
  n_affected_by_gmm INT, notes STRING
harmonization_orders:
  sequence STRING, phase STRING, region STRING, normalization STRING, discretization STRING,
  harmonization STRING, batch_order ARRAY<STRING>, score INT, chosen BOOLEAN
intensity_maps:
  key STRING, person_id STRING, region STRING, fitted_over STRING, voxel_count BIGINT, intensity_map STRING,
  map_digest STRING, slope DOUBLE, intercept DOUBLE, landmarks ARRAY<DOUBLE>, fit_key STRING,
  quantiles_before ARRAY<DOUBLE>, quantiles_after ARRAY<DOUBLE>, flag STRING, reason STRING
method_tests:
  experiment STRING, protocol STRING, cohort STRING, sequence STRING, phase STRING, region STRING,
  metric STRING, first_group STRING, second_group STRING, p_value DOUBLE
predictions:
  experiment STRING, cohort STRING, sequence STRING, phase STRING, region STRING, centre STRING,
  subject STRING, visit STRING, in_training BOOLEAN, risk DOUBLE, class_name STRING, probability DOUBLE,
  note STRING, reason STRING, scan_id STRING, person_id STRING, model_key STRING, key STRING
preprocessed:
  scan_id STRING, person_id STRING, role STRING, name STRING, key STRING
quality_figures:
  scan_id STRING, person_id STRING, step STRING, part STRING, figure STRING, value DOUBLE
ranking:
  experiment STRING, kind STRING, protocol STRING, cohort STRING, sequence STRING, phase STRING,
  region STRING, normalization STRING, harmonization STRING, discretization STRING, result_key STRING,
  model STRING, metric STRING, place INT, n_methods INT, n_subjects INT, value DOUBLE, ci_low DOUBLE,
  ci_high DOUBLE, gain DOUBLE, gain_ci_low DOUBLE, gain_ci_high DOUBLE, gain_p DOUBLE, clinical_gain DOUBLE,
  clinical_gain_ci_low DOUBLE, clinical_gain_ci_high DOUBLE, told_apart BOOLEAN, corrected_value DOUBLE,
  corrected_ci_low DOUBLE, corrected_ci_high DOUBLE, corrected_gain DOUBLE, corrected_clinical_gain DOUBLE,
  cox_aic DOUBLE, poisson_aic DOUBLE, mse DOUBLE, deviance DOUBLE, ranking_score DOUBLE, variant_of STRING,
  note STRING
receipts:
  person_id STRING, source STRING, receipts ARRAY<STRING>
regions:
  scan_id STRING, person_id STRING, region STRING, voxel_count BIGINT, volume_ml DOUBLE,
  source_volume_ml DOUBLE, lesions INT, touches_border BOOLEAN, mask_key STRING
scans:
  scan_id STRING, person_id STRING, centre STRING, subject STRING, visit STRING, sequence STRING,
  phase STRING, modality STRING, manufacturer STRING, model STRING, scanner STRING, field_strength DOUBLE,
  kernel STRING, slice_thickness_mm DOUBLE, contrast STRING, unit STRING, sequence_evidence STRING,
  attributes STRING, image_key STRING, image_digest STRING, stage STRING
set_aside_features:
  sequence STRING, phase STRING, region STRING, normalization STRING, discretization STRING,
  harmonization STRING, feature STRING, reason STRING
table_rows:
  version STRING, line INT, person_id STRING, centre STRING, subject STRING, visit STRING, sequence STRING,
  phase STRING, region STRING, normalization STRING, discretization STRING, attributes STRING, key STRING,
  features ARRAY<STRING>, reason STRING
vectors:
  key STRING, person_id STRING, names_key STRING, vector ARRAY<DOUBLE>, grey_levels INT, gmm_group STRING,
  reason STRING
volumes:
  key STRING, person_id STRING, task STRING, details STRING, data BINARY
withdrawn_results:
  result_key STRING
