"""The queries behind the report, by the field of `Facts` that each fills. All return aggregates."""

from radlake.report.facts import SMALLEST_GROUP
from radlake.resources import locate
from radlake.robustness.shares import JUDGED

_PLACE = "sequence, phase, region"
_COMPARISON = f"experiment, protocol, cohort, {_PLACE}"
_METHOD = "normalization, harmonization"
_CHOSEN = f"(SELECT {_COMPARISON}, result_key, model FROM ranking WHERE place = 1) chosen"
"""Joined on the comparison too, because experiments with equal settings share their results."""

CELLS = f"""
SELECT DISTINCT sequence, {_METHOD}, discretization, imaged, modality FROM {{source}}
JOIN (SELECT sequence, count(image_key) > 0 AS imaged, min(modality) AS modality FROM scans GROUP BY ALL)
USING (sequence) ORDER BY ALL
"""
"""The cells that have features. `current_vectors` lists them all, but `batch_effects` is far smaller."""

QUERIES = {
    "robustness": f"""
        SELECT {_PLACE}, source, {_METHOD}, feature, avg(robust) AS robust, max(n_people) AS n_people
        FROM ({JUDGED}) GROUP BY ALL ORDER BY ALL
    """,
    "steps": """
        SELECT DISTINCT step FROM quality_figures
        WHERE figure <> 'coverage' AND (step <> 'reconstruct' OR (figure = 'stacks' AND value > 1))
    """,
    "cells": CELLS.format(source="batch_effects"),
    "models": "SELECT DISTINCT experiment, model FROM results WHERE value IS NOT NULL ORDER BY ALL",
    "associations": """
        SELECT sequence, variable, other, test, n_subjects, p_value FROM associations
        WHERE other_role = 'outcome' AND variable <> 'gmm_group' ORDER BY ALL
    """,
    "dropped_methods": f"""
        SELECT DISTINCT experiment, {_PLACE}, normalization FROM exclusions
        WHERE normalization IS NOT NULL ORDER BY ALL
    """,
    "enrolments": """
        SELECT variable, level, sequence, max(n_scans) AS n_scans FROM enrolments GROUP BY ALL ORDER BY ALL
    """,
    "drift": """
        SELECT centre, sequence, max(n_later) AS n_later, max(shift_sd) AS shift_sd FROM drift
        WHERE drifted GROUP BY ALL ORDER BY ALL
    """,
    "harmonization_notes": """
        SELECT string_agg(DISTINCT sequence, ', ' ORDER BY sequence) AS sequence,
          string_agg(DISTINCT harmonization, ', ' ORDER BY harmonization) AS harmonization, notes
        FROM harmonization_fits WHERE notes IS NOT NULL GROUP BY notes ORDER BY ALL
    """,
    "ranking": f"SELECT * EXCLUDE (result_key) FROM ranking ORDER BY {_COMPARISON}, place",
    "baselines": f"""
        SELECT {_COMPARISON}, baseline, metric, value, ci_low, ci_high, n_subjects FROM baselines
        WHERE is_primary AND value IS NOT NULL ORDER BY ALL
    """,
    "effects": f"""
        SELECT {_PLACE}, batch_variable, {_METHOD}, max(n_scans) AS n_scans, max(n_features) AS n_features,
          avg(n_affected / n_features) AS share_in_sample,
          CASE WHEN count(n_affected_held_out) = count(*) THEN avg(n_affected_held_out / n_features) END
            AS share_held_out,
          avg(n_affected_held_out_none / n_features) AS share_held_out_none,
          avg(n_affected_by_chance / n_features) AS share_by_chance
        FROM batch_effects WHERE n_features > 0 GROUP BY ALL ORDER BY ALL
    """,
    "identification": f"""
        SELECT * EXCLUDE (result_key) FROM centre_signal WHERE value IS NOT NULL
        QUALIFY 1 = row_number() OVER (
          PARTITION BY {_COMPARISON}, {_METHOD}
          ORDER BY verdict = 'uninformative' DESC, value - null_high DESC, discretization
        )
        ORDER BY ALL
    """,
    "similarity": f"""
        SELECT {_COMPARISON}, {_METHOD},
          CASE metric WHEN 'share_similar' THEN 'all' WHEN 'share_similar_null' THEN 'shuffled'
            ELSE replace(metric, 'share_similar_', '') END AS family,
          avg(value) AS value
        FROM results WHERE starts_with(metric, 'share_similar') GROUP BY ALL ORDER BY ALL
    """,
    "divergences": f"""
        SELECT {_COMPARISON}, {_METHOD}, place, family, avg(mean_divergence) AS mean_divergence
        FROM divergences
        JOIN (SELECT {_COMPARISON}, {_METHOD}, place FROM ranking) USING ({_COMPARISON}, {_METHOD})
        GROUP BY ALL ORDER BY ALL
    """,
    "stability": f"""
        SELECT {_COMPARISON}, first_normalization, second_normalization,
          count(DISTINCT feature) AS n_features, avg(correlation) AS correlation
        FROM feature_stability WHERE correlation IS NOT NULL GROUP BY ALL ORDER BY ALL
    """,
    "refits": f"""
        SELECT {_COMPARISON}, {_METHOD}, discretization, metric, value_before, value_after FROM stable_refits
        WHERE is_primary OR metric = 'mse' ORDER BY ALL
    """,
    "unseen": f"""
        SELECT {_COMPARISON}, {_METHOD}, metric, centre, min(n_subjects) AS n_subjects,
          avg(validation_value) AS validation_value,
          CASE WHEN min(n_subjects) >= {SMALLEST_GROUP} THEN avg(value) END AS value, min(note) AS note
        FROM unseen_centres
        JOIN (SELECT DISTINCT {_COMPARISON}, model, replace(metric, '_unseen', '') AS metric FROM ranking)
        USING ({_COMPARISON}, model, metric)
        GROUP BY ALL ORDER BY ALL
    """,
    "calibration": f"""
        SELECT {_COMPARISON}, {_METHOD}, discretization, bin, n_scans, predicted_share, observed_share
        FROM calibration JOIN {_CHOSEN} USING ({_COMPARISON}, result_key, model)
        WHERE n_scans >= {SMALLEST_GROUP} ORDER BY ALL
    """,
    "signatures": f"""
        SELECT {_COMPARISON}, feature, coefficient, fold_share
        FROM signatures JOIN {_CHOSEN} USING ({_COMPARISON}, result_key)
        WHERE in_signature ORDER BY {_COMPARISON}, abs(coefficient) DESC, feature
    """,
    "coefficients": f"""
        SELECT * EXCLUDE (result_key) FROM coefficients ORDER BY {_COMPARISON}, class_name, position
    """,
    "model_checks": """
        SELECT * EXCLUDE (result_key) FROM model_checks
        WHERE coalesce(volume_correlation, proportional_hazards_p) IS NOT NULL ORDER BY ALL
    """,
    "baseline_survival": f"SELECT {_COMPARISON}, day, survival FROM baseline_survival ORDER BY ALL",
    "curves": f"""
        SELECT {_COMPARISON}, {_METHOD}, sample, curve, series, day, x, y, ci_low, ci_high, n_subjects
        FROM curves WHERE n_subjects >= {SMALLEST_GROUP} ORDER BY ALL
    """,
    "test_sets": "SELECT * EXCLUDE (result_key) FROM test_sets ORDER BY ALL",
    "test_scores": f"""
        SELECT {_COMPARISON}, metric, value, ci_low, ci_high, n_subjects, clinical_value FROM results
        LEFT JOIN (SELECT {_COMPARISON}, metric, value AS clinical_value FROM baselines)
        USING ({_COMPARISON}, metric)
        WHERE ends_with(metric, '_test') AND n_subjects >= {SMALLEST_GROUP}
        ORDER BY {_COMPARISON}, NOT starts_with(metric, 'c_index'), metric
    """,
    "optimism": f"""
        SELECT experiment, 'as-published' AS protocol, cohort, {_PLACE},
          avg(nested) AS nested, avg(as_published) AS as_published, avg(optimism) AS optimism
        FROM optimism WHERE is_primary GROUP BY ALL ORDER BY ALL
    """,
    "combinations": f"""
        SELECT {_COMPARISON}, combination, {_METHOD}, value, ci_low, ci_high FROM method_combinations
        QUALIFY bool_or(combination = 'both') OVER (PARTITION BY {_COMPARISON})
        ORDER BY {_COMPARISON}, combination DESC, harmonization
    """,
    "references": f"""
        SELECT {_COMPARISON}, method AS normalization, harmonization, n_references, lowest, highest
        FROM reference_sensitivity ORDER BY ALL
    """,
}

RECOMMENDATIONS = f"""
WITH identification AS ({QUERIES["identification"]})
SELECT r.*, own.verdict, own.null_mean, untreated.verdict AS untreated_verdict, untreated_tied,
  tested.* EXCLUDE ({_COMPARISON}),
  coalesce(n_discretizations, 0) AS n_discretizations,
  (SELECT string_agg(DISTINCT batch_variable, ' or ' ORDER BY batch_variable) FROM batch_effects) AS batch
FROM recommendations r
LEFT JOIN identification own USING ({_COMPARISON}, {_METHOD})
LEFT JOIN (
  SELECT {_COMPARISON}, verdict FROM identification WHERE normalization = 'none' AND harmonization = 'none'
) untreated USING ({_COMPARISON})
LEFT JOIN (
  SELECT {_COMPARISON}, {_METHOD}, count(DISTINCT discretization) AS n_discretizations FROM experiment_cells
  GROUP BY ALL
) USING ({_COMPARISON}, {_METHOD})
LEFT JOIN (
  SELECT {_COMPARISON}, NOT told_apart AS untreated_tied FROM ranking
  WHERE normalization = 'none' AND harmonization = 'none'
) USING ({_COMPARISON})
LEFT JOIN (
  SELECT {_COMPARISON}, value AS test_value, ci_low AS test_ci_low, ci_high AS test_ci_high,
    n_subjects AS n_tested, metric AS test_metric, clinical_value AS test_clinical_value,
    n_rarer AS n_test_events
  FROM ({QUERIES["test_scores"]})
  JOIN (SELECT {_COMPARISON}, replace(metric, '_unseen', '') || '_test' AS metric
    FROM ranking WHERE place = 1)
  USING ({_COMPARISON}, metric)
  JOIN (
    SELECT {_COMPARISON}, if(kind = 'survival', n_events, least(n_events, n_subjects - n_events)) AS n_rarer
    FROM test_sets
  ) USING ({_COMPARISON})
) tested USING ({_COMPARISON})
ORDER BY kind NOT IN ('survival', 'classification'), experiment, protocol DESC, cohort, {_PLACE}
"""
"""`recommendations`, with the verdicts of centre identification and the scores on test sets."""

NEW_TEST_CENTRES = f"""
SELECT {_COMPARISON}, list(DISTINCT centre ORDER BY centre) AS centres FROM test_predictions
LEFT JOIN (
  SELECT DISTINCT {_COMPARISON}, centre, true AS trained FROM out_of_fold
  SEMI JOIN {_CHOSEN} USING (result_key)
) USING ({_COMPARISON}, centre)
GROUP BY ALL HAVING count(trained) = 0
"""
"""The centres of each test set that shares none with its training set."""

REASONS = {
    "deliveries": """
        SELECT centre, status, reason, count(*) AS n_items FROM deliveries
        WHERE status <> 'accepted' AND NOT ends_with(item, ': unmatched') GROUP BY ALL
    """,
    "lost": """
        SELECT reason, count(*) AS n_people FROM (
          SELECT min_by(reason, status = 'ignored') AS reason
          FROM deliveries ANTI JOIN scans USING (person_id)
          WHERE stage = 'images' AND person_id IS NOT NULL GROUP BY person_id
        ) GROUP BY ALL
    """,
    "exclusions": f"""
        SELECT experiment, {_PLACE}, reason, count(*) AS n_scans FROM exclusions
        WHERE normalization IS NULL GROUP BY ALL
    """,
    "failures": f"SELECT {_COMPARISON}, reason, count(*) AS n_cells FROM failed_cells GROUP BY ALL",
}
"""Counts by `reason`, which may name subjects and files, and so must be turned into a cause."""

SURVIVAL_STEPS = f"""
WITH chosen AS (
  SELECT {_COMPARISON}, result_key, model FROM ranking WHERE place = 1 AND kind = 'survival'
  UNION ALL SELECT {_COMPARISON}, result_key, model FROM test_sets WHERE n_subjects >= {SMALLEST_GROUP}
), wanted AS MATERIALIZED (
  FROM result_predictions WHERE key IN (SELECT result_key FROM chosen)
), result_predictions AS (FROM wanted), chosen_curves AS (
{(locate("schemas") / "views/kaplan_meier.sql").read_text("utf-8")}
)
SELECT {_COMPARISON}, {_METHOD}, discretization, logrank_p, risk_group, follow_up, n_at_risk, survival,
  in_test_set
FROM chosen_curves JOIN chosen USING ({_COMPARISON}, result_key)
LEFT JOIN (
  SELECT DISTINCT result_key, model, value AS logrank_p FROM results WHERE starts_with(metric, 'logrank_p')
) USING (result_key, model)
ORDER BY {_COMPARISON}, risk_group, follow_up
"""
"""Nearly a row per person, so it must be put on a grid.

The view's own text runs over the chosen cells alone: DuckDB would otherwise compute every cell's curve first.
"""

COUNTS = """
SELECT
  (SELECT count(*) FROM withdrawn_results) AS n_withdrawn,
  (SELECT count(*) FROM frozen_fits) AS n_frozen,
  (SELECT count(*) FROM current_fits WHERE stage = 'models') AS n_models,
  (SELECT count(DISTINCT person_id) FROM scans) AS n_accepted,
  (SELECT count(*) FROM scans) - $n_kept AS n_outside_cohort
"""

READ = (
    *QUERIES.values(),
    *REASONS.values(),
    SURVIVAL_STEPS,
    COUNTS,
    "scans clinical features normalizations",
)
"""Names all that the report reads, the cohort and the samples of features and intensities included."""
