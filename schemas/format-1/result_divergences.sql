-- Format 1 kept every kind of result row in one table.
SELECT
  key, first_group AS first_centre, second_group AS second_centre, name AS family, n_features,
  value AS mean_divergence, spread AS sd_divergence, share AS share_similar, null_share
FROM evaluations
WHERE part = 'divergence'
