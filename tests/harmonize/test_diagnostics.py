"""The counts behind `batch_effects`, and the drift test's calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import scale

from radlake.harmonize.diagnostics import diagnose
from radlake.harmonize.drift import drifted, measure_drift
from radlake.harmonize.effects import unaffected_features
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import Harmonization
from tests.harmonize.cohorts import counts, synthetic

BATCH = ["b0", "b1"]


def diagnosis(label, features, covariates, **options):
    settings = Harmonization(batch=BATCH, **options)
    fitted = fit_harmonization(label, settings, features, covariates, seed=0)
    return diagnose(fitted, settings, features, covariates, seed=0), fitted.apply(features, covariates)


@pytest.mark.parametrize("label", ["none", "combat:b0"])
def test_counts_equal_those_made_with_scikit_learn(label):
    features, covariates, _ = synthetic(shift=0.3, skewed=True)
    covariates["person_id"] = covariates.index
    covariates["age"] += 8 * (covariates["b1"] == "A")
    found, table = diagnosis(label, features.assign(constant=0.1), covariates, protect="age")
    table = table.drop(columns="constant")
    residuals = table - LinearRegression().fit(covariates[["age"]], table).predict(covariates[["age"]])
    components = pd.DataFrame(PCA(5, svd_solver="full").fit_transform(scale(table)), table.index)
    assert [each.n_affected for each in found.effects] == counts(table, covariates, BATCH)
    assert [each.n_affected_residualised for each in found.effects] == counts(residuals, covariates, BATCH)
    assert [each.n_components_affected for each in found.effects] == counts(components, covariates, BATCH)
    assert found.effects[0].n_kept_by_drop == len(unaffected_features(table, covariates, BATCH)) + 1


def test_held_out_counts_keep_a_person_in_one_fold():
    features, covariates, _ = synthetic(shift=0.5, skewed=True)
    covariates["person_id"] = np.arange(120) % 5
    covariates.loc[covariates["person_id"] == 0, "sex"] = "x"
    found, _ = diagnosis("joint", features, covariates, protect="sex")
    settings, parts = Harmonization(batch=BATCH, protect="sex"), []
    for _, own in features.groupby(covariates["person_id"]):
        fitted = fit_harmonization("joint", settings, features.drop(own.index), covariates, seed=0)
        parts.append(fitted.apply(own, covariates))
    assert [each.n_affected_held_out for each in found.effects] == counts(pd.concat(parts), covariates, BATCH)
    assert found.n_uncovered == 24


def test_a_batch_too_small_for_folds_leaves_the_held_out_counts_empty():
    features, covariates, _ = synthetic()
    covariates["person_id"] = covariates.index
    covariates.iloc[:3, covariates.columns.get_loc("b0")] = "Z"
    found, _ = diagnosis("joint", features, covariates)
    assert found.effects[0].n_affected_held_out is None
    assert "'Z' (2) has fewer than 3" in found.notes[0]


def test_drift_is_rarely_flagged_without_cause_and_found_in_location_or_spread():
    def p_value(seed, change):
        values = synthetic(seed, rows=45, levels=(), skewed=True)[0].to_numpy()
        return measure_drift(values[:30], change(values[30:]), seed=seed)[1]

    undrifted = np.array([p_value(seed, lambda later: later) for seed in range(100)])
    assert (undrifted <= 0.01).sum() <= 3
    assert 0.4 < undrifted.mean() < 0.6
    assert all(p_value(seed, lambda later: later + 0.7) < 0.01 for seed in range(5))
    values = np.random.default_rng(0).normal(size=(60, 30))
    assert measure_drift(values[:40], 2 * values[40:], seed=0)[1] < 0.01
    assert measure_drift(values[:40], values[:40] + values[:40].std(axis=0, ddof=1), seed=0)[
        0
    ] == pytest.approx(1)


def test_a_centres_cells_are_flagged_as_by_benjamini_and_hochberg():
    p_values = [0.0002, 0.6, 0.003, 0.009, 0.0039, 0.2]
    assert drifted(p_values) == (false_discovery_control(p_values) <= 0.01).tolist()
    assert sum(drifted(p_values)) == 3
