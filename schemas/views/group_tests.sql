-- Rank tests of region volume between centres, and of divergence between feature families. Rows without groups are
-- Kruskal-Wallis tests of all groups; the others are Mann-Whitney tests with Bonferroni correction.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.name AS quantity, e.first_group, e.second_group, e.value AS p_value, c.result_key
FROM experiment_cells c
JOIN evaluations e ON e.key = c.result_key
WHERE e.part = 'rank_test'
