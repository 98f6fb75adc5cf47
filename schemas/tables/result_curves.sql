CREATE TABLE result_curves (
  key STRING COMMENT 'The result_key.',
  curve STRING COMMENT 'auc, brier, roc, calibration, decision or baseline_hazard.',
  series STRING COMMENT 'model; beside it, no model for brier and everyone for decision.',
  day DOUBLE COMMENT 'Survival: the day by which an event counts.',
  x DOUBLE COMMENT 'The day, false positive rate, predicted probability or threshold.',
  y DOUBLE COMMENT 'The score, true positive rate, observed share, net benefit or cumulative hazard.',
  ci_low DOUBLE COMMENT 'Lower end of the 95% interval of y: for calibration, and for scores at a horizon.',
  ci_high DOUBLE COMMENT 'Upper end of that interval.',
  n_subjects INT COMMENT 'People behind the point.'
) COMMENT 'Points of curves; read it through curves and baseline_survival. Append-only.'
