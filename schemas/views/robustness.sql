-- How repeatable each feature is, per cell and source of variation: its intraclass correlation within centres, with a
-- 95% interval. Where icc is null, reason says why. n_skipped counts the cell's perturbations that gave no features.
SELECT
  i.sequence, i.phase, i.region, i.normalization, i.discretization, i.harmonization, i.source, n.feature,
  try_element_at(i.icc, n.position) AS icc,
  try_element_at(i.ci_low, n.position) AS ci_low,
  try_element_at(i.ci_high, n.position) AS ci_high,
  try_element_at(i.n_people, n.position) AS n_people,
  i.n_skipped,
  try_element_at(i.reason, n.position) AS reason
FROM iccs i
JOIN current_tasks t ON t.key = i.task
JOIN feature_names n ON n.names_key = i.names_key
