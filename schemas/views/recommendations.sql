-- The one method to use, for each experiment, protocol, cohort, sequence, phase and region. Quote corrected_value, not value.
-- reason says why it was chosen, certainty how sure that is, and new_centre whether its model holds elsewhere.
-- top_ columns describe the method with the best score alone. With one method there is no runner-up.
WITH rivals AS (
  SELECT
    *,
    row_number() OVER (
      PARTITION BY experiment, protocol, cohort, sequence, phase, region
      ORDER BY CASE WHEN kind = 'centre-identification' THEN value ELSE -value END NULLS LAST, place
    ) AS place_by_score
  FROM ranking
), others AS (
  SELECT
    experiment, protocol, cohort, sequence, phase, region,
    max(CASE WHEN place = 2 THEN normalization END) AS runner_up_normalization,
    max(CASE WHEN place = 2 THEN harmonization END) AS runner_up_harmonization,
    max(CASE WHEN place = 2 THEN value END) AS runner_up_value,
    max(CASE WHEN place = 2 THEN told_apart END) AS told_apart,
    max(CASE WHEN normalization = 'none' AND harmonization = 'none' THEN centre_signal END) AS untreated_centre_signal,
    max(CASE WHEN place_by_score = 1 AND value IS NOT NULL THEN normalization END) AS top_normalization,
    max(CASE WHEN place_by_score = 1 AND value IS NOT NULL THEN harmonization END) AS top_harmonization,
    max(CASE WHEN place_by_score = 1 THEN value END) AS top_value,
    max(CASE WHEN place_by_score = 1 AND value IS NOT NULL THEN centre_signal END) AS top_centre_signal,
    max(CASE WHEN normalization = 'none' AND harmonization = 'none' THEN robust_share END) AS untreated_robust_share
  FROM rivals
  GROUP BY ALL
)
SELECT
  w.experiment, w.kind, w.protocol, w.cohort, w.sequence, w.phase, w.region,
  w.normalization, w.discretization, w.harmonization, w.model, w.metric, w.n_methods, w.n_subjects,
  w.value, w.ci_low, w.ci_high, w.corrected_value, w.corrected_ci_low, w.corrected_ci_high,
  w.gain, w.gain_ci_low, w.gain_ci_high, w.corrected_gain,
  w.clinical_gain, w.clinical_gain_ci_low, w.clinical_gain_ci_high, w.corrected_clinical_gain,
  o.runner_up_normalization, o.runner_up_harmonization, o.runner_up_value, o.told_apart, w.note, w.result_key,
  w.basis, w.reason, w.certainty, w.n_tied, w.above_chance, w.centre_signal, o.untreated_centre_signal,
  o.top_normalization, o.top_harmonization, o.top_value, o.top_centre_signal, w.linked_variable, w.linked_p,
  w.clinical_value, w.beats_clinical, w.volume_value, w.beats_volume, w.n_folds, w.n_failed_folds,
  w.new_centre, w.new_centre_note, n.n_new_centres, n.new_centre_value,
  n.new_centre_drop, n.new_centre_drop_ci_low, n.new_centre_drop_ci_high,
  n.worst_centre, n.worst_centre_value, n.worst_centre_drop, n.worst_centre_drop_ci_low, n.worst_centre_drop_ci_high,
  n.calibration_centre, n.calibration_ratio, n.calibration_ci_low, n.calibration_ci_high,
  w.robust_share, o.untreated_robust_share, w.by_robustness
FROM ranking w
JOIN others o ON o.experiment = w.experiment AND o.protocol = w.protocol AND o.cohort = w.cohort
  AND o.sequence = w.sequence AND o.phase = w.phase AND o.region = w.region
LEFT JOIN result_new_centres n ON n.key = w.new_centre_key
WHERE w.place = 1
