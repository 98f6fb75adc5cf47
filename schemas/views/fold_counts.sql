-- How many folds of each cell were undefined, had an empty signature or failed to fit.
SELECT
  experiment, kind, protocol, cohort, sequence, phase, region, normalization, discretization, harmonization, model,
  count(*) AS n_folds,
  count(*) - count(value) AS n_undefined,
  count(CASE WHEN note = 'empty signature' THEN 1 END) AS n_empty_signatures,
  count(CASE WHEN note = 'failed fit' THEN 1 END) AS n_failed_fits
FROM folds
GROUP BY ALL
