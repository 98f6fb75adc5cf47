-- How much better the as-published protocol looks than the nested one, where an experiment runs both.
SELECT
  n.experiment, n.kind, n.cohort, n.sequence, n.phase, n.region, n.normalization, n.discretization, n.harmonization,
  n.model, n.metric, n.is_primary, n.value AS nested, p.value AS as_published, p.value - n.value AS optimism
FROM results n
JOIN results p ON p.experiment = n.experiment AND p.cohort = n.cohort
  AND p.sequence = n.sequence AND p.phase = n.phase AND p.region = n.region
  AND p.normalization = n.normalization AND p.discretization = n.discretization AND p.harmonization = n.harmonization
  AND p.model = n.model AND p.metric = n.metric
WHERE n.protocol = 'nested' AND p.protocol = 'as-published' AND n.ci_low IS NOT NULL
