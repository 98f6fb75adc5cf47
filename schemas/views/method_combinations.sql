-- The best image normalization alone, each harmonization alone, and the two together.
WITH best AS (
  SELECT experiment, protocol, cohort, sequence, phase, region, min_by(normalization, place) AS normalization
  FROM ranking
  WHERE normalization <> 'none' AND harmonization = 'none'
  GROUP BY ALL
)
SELECT
  r.experiment, r.kind, r.protocol, r.cohort, r.sequence, r.phase, r.region,
  CASE
    WHEN r.harmonization = 'none' THEN 'normalization'
    WHEN r.normalization = 'none' THEN 'harmonization'
    ELSE 'both'
  END AS combination,
  r.normalization, r.harmonization, r.metric, r.value, r.ci_low, r.ci_high, r.mse
FROM ranking r
JOIN best b ON b.experiment = r.experiment AND b.protocol = r.protocol AND b.cohort = r.cohort
  AND b.sequence = r.sequence AND b.phase = r.phase AND b.region = r.region
WHERE r.normalization = b.normalization OR (r.normalization = 'none' AND r.harmonization <> 'none')
