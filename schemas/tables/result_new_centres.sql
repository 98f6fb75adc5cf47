CREATE TABLE result_new_centres (
  key STRING COMMENT 'The result_key.',
  n_new_centres INT COMMENT 'Held-out centres that have a score.',
  new_centre_value DOUBLE COMMENT 'Their mean score, weighted by their sizes.',
  new_centre_drop DOUBLE COMMENT 'How far a centre''s score lies below the cross-validated score without it, averaged likewise.',
  new_centre_drop_ci_low DOUBLE COMMENT 'Lower end of its 95% interval.',
  new_centre_drop_ci_high DOUBLE COMMENT 'Upper end of that interval.',
  worst_centre STRING COMMENT 'The centre with the largest drop, among those that clearly drop if any does.',
  worst_centre_value DOUBLE COMMENT 'Its score.',
  worst_centre_drop DOUBLE COMMENT 'Its drop.',
  worst_centre_drop_ci_low DOUBLE COMMENT 'Lower end of its interval, which holds for all the centres at once with 95% confidence.',
  worst_centre_drop_ci_high DOUBLE COMMENT 'Upper end of that interval.',
  calibration_centre STRING COMMENT 'The centre whose events differ most clearly from those expected; null with over two classes.',
  calibration_ratio DOUBLE COMMENT 'Its observed events over the expected ones.',
  calibration_ci_low DOUBLE COMMENT 'Lower end of its interval, for all the centres at once.',
  calibration_ci_high DOUBLE COMMENT 'Upper end of that interval.'
) COMMENT 'How a primary model fares at held-out centres; read it through recommendations. Append-only.'
