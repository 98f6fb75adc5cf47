-- Centre identification beside its shuffled-label null. verdict is centre signal, within null, below null or uninformative.
SELECT
  experiment, protocol, cohort, sequence, phase, region, normalization, discretization, harmonization,
  max(CASE WHEN is_primary THEN value END) AS value,
  max(CASE WHEN is_primary THEN ci_low END) AS ci_low,
  max(CASE WHEN is_primary THEN ci_high END) AS ci_high,
  max(CASE WHEN metric = 'balanced_accuracy_null' THEN value END) AS null_mean,
  max(CASE WHEN metric = 'balanced_accuracy_null' THEN ci_low END) AS null_low,
  max(CASE WHEN metric = 'balanced_accuracy_null' THEN ci_high END) AS null_high,
  max(CASE WHEN metric = 'chance' THEN value END) AS chance,
  max(CASE WHEN metric = 'p_value' THEN value END) AS p_value,
  max(CASE WHEN metric = 'balanced_accuracy_null' THEN note END) AS verdict,
  max(n_subjects) AS n_subjects, result_key
FROM results
WHERE kind = 'centre-identification'
GROUP BY ALL
