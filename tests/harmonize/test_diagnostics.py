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
from radlake.harmonize.held_out import halves
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import Harmonization
from tests.harmonize.cohorts import counts, fit, synthetic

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


def test_held_out_counts_are_means_over_halves_that_a_fit_did_not_see():
    features, covariates, _ = synthetic(shift=0.5, skewed=True)
    covariates["person_id"] = np.arange(120) % 40
    covariates.loc[covariates["person_id"] == 0, "sex"] = "x"
    options = {"protect": "sex", "held_out_folds": 2}
    after, before = [], []
    for held in halves(Harmonization(batch=BATCH, **options), covariates, seed=0):
        assert set(covariates["person_id"][held]).isdisjoint(covariates["person_id"][~held])
        assert held.sum() == 60
        fitted = fit("joint", features[~held], covariates, batch=BATCH, **options)
        after.append(counts(fitted.apply(features[held], covariates), covariates, BATCH))
        before.append(counts(features[held], covariates, BATCH))
    found, unharmonized = (
        diagnosis(label, features, covariates, **options)[0] for label in ("joint", "none")
    )
    effects = pd.DataFrame(found.effects)
    np.testing.assert_allclose(effects["n_affected_held_out"], np.mean(after, axis=0))
    np.testing.assert_allclose(effects["n_affected_held_out_none"], np.mean(before, axis=0))
    np.testing.assert_allclose(
        pd.DataFrame(unharmonized.effects)["n_affected_held_out"], np.mean(before, axis=0)
    )
    assert effects[["n_affected_by_chance", "n_splits"]].to_numpy().tolist() == [[1.5, 4]] * 2
    assert found.n_uncovered == 3


def test_without_batch_effects_no_method_seems_to_remove_any():
    found = []
    for seed in range(8):
        features, covariates, _ = synthetic(seed, features=60, shift=0.0)
        covariates["person_id"] = covariates.index
        for label in ("scores+joint", "shrinkage"):
            effects = diagnosis(label, features, covariates, held_out_folds=1)[0].effects
            found.append(pd.DataFrame(effects).assign(label=label))
    means = pd.concat(found).groupby("label").mean(numeric_only=True)
    assert means["n_affected_held_out_none"].to_numpy() == pytest.approx(3, abs=1)
    assert means.loc["shrinkage", "n_affected_held_out"] == pytest.approx(3, abs=1)
    assert means.loc["scores+joint", "n_affected_held_out"] > 5


def test_a_small_batch_stays_in_training_and_the_others_are_tested():
    features, covariates, _ = synthetic()
    covariates["person_id"] = covariates.index
    covariates.iloc[:7, covariates.columns.get_loc("b0")] = list("YYYZZZZ")
    found, _ = diagnosis("joint", features, covariates)
    assert (found.effects[0].n_splits, found.notes) == (10, ())
    for held in halves(Harmonization(batch=BATCH), covariates, seed=0):
        assert (held[:3].sum(), held[3:7].sum()) == (0, 1)


def test_where_no_half_can_be_tested_the_counts_are_empty_and_say_why():
    features, covariates, _ = synthetic(rows=6)
    covariates["person_id"] = covariates.index
    found, _ = diagnosis("shrinkage", features, covariates)
    assert found.effects[0].n_affected_held_out is None
    assert found.notes == ("10 of 10 halves were not tested, because the batches are too small to test",)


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
