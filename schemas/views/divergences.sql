-- Jensen-Shannon divergence in nats by centre pair and feature family, and the share of features under the threshold.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.first_group AS first_centre, e.second_group AS second_centre, e.name AS family, e.n_features,
  e.value AS mean_divergence, e.spread AS sd_divergence, e.share AS share_similar, e.null_share, c.result_key
FROM experiment_cells c
JOIN evaluations e ON e.key = c.result_key
WHERE c.role = 'cell' AND e.part = 'divergence'
