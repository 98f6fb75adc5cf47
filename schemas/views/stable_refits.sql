-- Each score before and after refitting on the signature features that are stable across normalizations.
SELECT
  r.experiment, r.kind, r.protocol, r.cohort, r.sequence, r.phase, r.region,
  r.normalization, r.discretization, r.harmonization, r.model, r.metric, r.is_primary,
  r.value AS value_before, r.ci_low AS ci_low_before, r.ci_high AS ci_high_before,
  e.value AS value_after, e.ci_low AS ci_low_after, e.ci_high AS ci_high_after, c.result_key
FROM experiment_cells c
JOIN result_refits e ON e.key = c.result_key
JOIN results r ON r.experiment = c.experiment AND r.protocol = c.protocol AND r.cohort = c.cohort
  AND r.sequence = c.sequence AND r.phase = c.phase AND r.region = c.region AND r.discretization = c.discretization
  AND r.normalization = e.normalization AND r.harmonization = e.harmonization AND r.model = e.model AND r.metric = e.metric
WHERE c.role = 'stability'
