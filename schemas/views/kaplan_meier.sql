-- Survival curves of the high and low risk groups of each cell's primary model; results holds their logrank_p.
-- Nested cells split out-of-fold scores at each centre's median; as-published cells split in-sample scores at one median.
-- Patients whose every fold failed are in neither group. Rows in_test_set are split at the median training risk; results has logrank_p_test.
WITH steps AS (
  SELECT
    key, model, predicted AS risk_group, follow_up,
    count(*) AS n_leaving, count(CASE WHEN observed = 'event' THEN 1 END) AS n_events
  FROM result_predictions
  WHERE follow_up IS NOT NULL AND predicted IS NOT NULL
  GROUP BY ALL
), exposed AS (
  SELECT *, CAST(sum(n_leaving) OVER (PARTITION BY key, model, risk_group ORDER BY follow_up DESC) AS BIGINT) AS n_at_risk
  FROM steps
), estimated AS (
  SELECT
    *,
    CASE WHEN n_events = n_at_risk THEN 0 ELSE exp(
      sum(CASE WHEN n_events < n_at_risk THEN ln(1 - n_events / n_at_risk) END)
      OVER (PARTITION BY key, model, risk_group ORDER BY follow_up)
    ) END AS survival
  FROM exposed
)
SELECT
  c.experiment, c.kind, c.protocol, c.cohort, c.sequence, c.phase, c.region,
  c.normalization, c.discretization, c.harmonization,
  k.risk_group, k.follow_up, k.n_at_risk, k.n_events, k.n_leaving - k.n_events AS n_censored, k.survival, c.result_key,
  c.role = 'test' AS in_test_set
FROM experiment_cells c
JOIN estimated k ON k.key = c.result_key AND k.model = c.primary_model
WHERE c.role IN ('cell', 'test')
