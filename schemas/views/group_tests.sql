-- Rank tests of region volume between centres, and of divergence between feature families. Rows without groups are
-- Kruskal-Wallis tests of all groups; the others are Mann-Whitney tests with Bonferroni correction.
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  e.quantity, e.first_group, e.second_group, e.p_value, c.result_key
FROM experiment_cells c
JOIN result_contrasts e ON e.key = c.result_key
WHERE c.role <> 'stability'
