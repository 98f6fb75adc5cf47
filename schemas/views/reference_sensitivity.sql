-- How far a score moves between normalizations that differ only in their template or reference centres.
SELECT
  experiment, kind, protocol, cohort, sequence, phase, region, variant_of AS method, harmonization, metric,
  count(*) AS n_references, min(value) AS lowest, max(value) AS highest, max(value) - min(value) AS spread
FROM ranking
WHERE variant_of IS NOT NULL
GROUP BY ALL
HAVING count(*) > 1
