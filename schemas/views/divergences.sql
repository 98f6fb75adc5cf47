-- Jensen-Shannon divergence in nats by centre pair and feature family, and the share of features under the threshold.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.first_centre, e.second_centre, e.family, e.n_features,
  e.mean_divergence, e.sd_divergence, e.share_similar, e.null_share, c.result_key
FROM experiment_cells c
JOIN result_divergences e ON e.key = c.result_key
WHERE c.role = 'cell'
