-- The chosen cell of each experiment, protocol, cohort, sequence, phase and region. Quote corrected_value, not value.
-- With one method (n_methods = 1) nothing was chosen, and there is no runner-up.
SELECT
  w.experiment, w.kind, w.protocol, w.cohort, w.sequence, w.phase, w.region,
  w.normalization, w.discretization, w.harmonization, w.model, w.metric, w.n_methods, w.n_subjects,
  w.value, w.ci_low, w.ci_high, w.corrected_value, w.corrected_ci_low, w.corrected_ci_high,
  w.gain, w.gain_ci_low, w.gain_ci_high, w.corrected_gain,
  w.clinical_gain, w.clinical_gain_ci_low, w.clinical_gain_ci_high, w.corrected_clinical_gain,
  r.normalization AS runner_up_normalization, r.harmonization AS runner_up_harmonization,
  r.value AS runner_up_value, r.told_apart, w.note, w.result_key
FROM ranking w
LEFT JOIN ranking r ON r.experiment = w.experiment AND r.protocol = w.protocol AND r.cohort = w.cohort
  AND r.sequence = w.sequence AND r.phase = w.phase AND r.region = w.region AND r.place = 2
WHERE w.place = 1
