"""`shrinkage` on noise, on planted effects, with tiny batches and in enrolment."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.ensemble import RandomForestClassifier
from statsmodels.regression.mixed_linear_model import MixedLM

from radlake.errors import Refusal
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.random_effects import fit_random_effects
from radlake.models.splits import cross_validation
from radlake.models.validation import Validator
from tests.benchmarks import harmonization_quality as quality
from tests.harmonize.cohorts import fit, radiogenomics, synthetic
from tests.models.cohorts import make_cell


def sites(sizes, *, seed, shift=0.0, features=100):
    """Return correlated features, their sites, and the features without the sites' shifts."""
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(len(sizes)), sizes)
    truth = synthetic(seed, rows=len(codes), features=features, levels=())[2]
    shifted = truth + rng.normal(0, shift, (len(sizes), features))[codes]
    return shifted, pd.DataFrame({"site": codes}, truth.index), truth


def movement(fitted, features, covariates):
    """Return the root mean square by which a fit moves rows from their normal scores."""
    scores = fitted.steps[0].apply(features.to_numpy(), fitted.rows(features.to_numpy(), covariates))
    return np.sqrt(np.nanmean((fitted.apply(features, covariates).to_numpy() - scores) ** 2))


def test_one_column_gets_the_effects_of_a_mixed_model():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(80), rng.integers(1, 7, 80))
    fixed = np.column_stack([np.ones(len(codes)), rng.normal(size=len(codes))])
    values = 0.5 * fixed[:, 1] + rng.normal(size=80)[codes] + rng.normal(size=len(codes))
    beta, (gamma,) = fit_random_effects(values[:, None], fixed, [np.eye(80)[codes]], directions=0)
    reference = MixedLM(values, fixed, codes).fit()
    np.testing.assert_allclose(beta[:, 0], reference.fe_params, atol=0.005)
    np.testing.assert_allclose(gamma[:, 0], np.ravel(list(reference.random_effects.values())), atol=0.05)


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("sizes", [(22, 17, 8, 7), (30, 5, 3, 2, 2, 1, 1), (2,) * 20])
def test_sites_that_do_not_differ_are_hardly_moved(sizes, missing):
    moved = []
    for seed in range(10):
        features, covariates, _ = sites(sizes, seed=seed)
        features = features.mask(np.random.default_rng(seed).random(features.shape) < missing)
        moved.append(movement(fit("shrinkage", features, covariates, batch="site"), features, covariates))
    plain_means = np.sqrt((len(sizes) - 1) / sum(sizes))
    assert np.mean(moved) < plain_means / 5


def test_batches_of_one_or_two_rows_are_fitted_without_a_warning_and_help():
    features, covariates, truth = sites((4,) * 15 + (2,) * 15 + (60,), seed=0, shift=1.0)
    fitted = fit("shrinkage", features[::2], covariates, batch="site")
    later = slice(1, 90, 2)
    found = fitted.apply(features[later], covariates)
    assert min(fitted.batches[0].sizes) == 1
    assert fitted.warnings() == []
    assert found.corrwith(truth[later]).mean() > features[later].corrwith(truth[later]).mean() + 0.03


def test_cross_validation_scores_a_site_of_one_person_without_moving_it():
    features, covariates, _ = sites((30, 30, 1), seed=0, shift=1.0, features=10)
    fitted = fit("shrinkage", features[:60], covariates, batch="site")
    assert movement(fitted.admitting(covariates), features[60:], covariates[60:]) == 0
    cell = make_cell(
        features.to_numpy(), covariates["site"], classes=np.arange(61) % 2, harmonization="shrinkage",
        models=["logistic"], repeats=1,
    )  # fmt: skip
    folds = Validator(cell).run(cross_validation(cell)).folds
    assert sum(np.isfinite(fold.held["logistic"].values).all(axis=1).sum() for fold in folds) == 61


def test_two_rows_in_all_are_refused():
    features, covariates, _ = sites((2,), seed=0)
    with pytest.raises(Refusal, match="needs 3 training rows, and has 2"):
        fit("shrinkage", features, covariates, batch="site")


def test_a_shift_in_one_feature_of_hundreds_is_removed_and_the_others_stay():
    features, covariates, _ = sites((40, 40, 40), seed=0, features=400)
    features["f7"] += 3 * (covariates["site"] == 0)
    fitted = fit("shrinkage", features[::2], covariates, batch="site")
    assert fitted.apply(features[1::2], covariates)["f7"].groupby(covariates["site"]).mean().std() < 0.4
    assert movement(fitted, features, covariates) < 0.06


def test_a_scanner_within_a_site_and_a_wider_spread_are_removed():
    features, covariates, _ = sites((100,) * 6, seed=0, shift=0.7, features=30)
    covariates = covariates.assign(scanner=covariates["site"], site=covariates["site"] // 2)
    features[covariates["site"] == 0] *= 1.8
    found = fit("shrinkage", features[::2], covariates, batch=["site", "scanner"]).apply(features, covariates)
    by_scanner = found[1::2].groupby(covariates["scanner"])
    assert by_scanner.mean().std().mean() < 0.2
    assert by_scanner.std().mean(axis=1).pipe(lambda spread: spread.max() / spread.min()) < 1.2


def test_a_protected_effect_survives_although_it_goes_with_the_site():
    features, covariates, _ = sites((100, 100), seed=0, features=30)
    covariates["age"] = np.random.default_rng(0).normal(size=200) + 1.5 * covariates["site"]
    features = features.add(covariates["age"], axis=0)
    for protect, low, high in (("age", 0.0, 0.1), ((), 0.3, 1.0)):
        fitted = fit("shrinkage", features, covariates, batch="site", protect=protect)
        assert low <= movement(fitted, features, covariates) < high


def test_the_reference_batch_keeps_its_scores_and_mean_only_keeps_spreads():
    features, covariates, _ = synthetic()
    fitted = fit(
        "shrinkage", features, covariates, batch=["b0", "b1"], reference_batch={"b0": "B", "b1": "A"}
    )
    home = (covariates["b0"] == "B") & (covariates["b1"] == "A")
    assert movement(fitted, features[home], covariates[home]) < 1e-12
    assert fitted.apply(features, covariates).groupby(covariates["b0"]).mean().std().mean() < 0.1
    means = fit("shrinkage", features, covariates, batch="b0", mean_only=True)
    assert (means.steps[-1].delta["b0"] == 1).all()


@pytest.mark.parametrize("size", [3, 10, 30])
def test_enrolment_moves_a_new_site_only_if_it_differs_whatever_the_training_sites_did(size):
    alike, left = [], []
    for seed in range(10):
        features, covariates, _ = sites((60, 60, size + 50), seed=seed)
        fitted = fit("shrinkage", features[:120], covariates, batch="site")
        enrolled = fitted.enrol(features[120:-50], covariates, minimum=1)
        alike.append(movement(enrolled, features[-50:], covariates[-50:]))
        shifted = features + np.random.default_rng(seed).choice([-1.5, 1.5], 100)
        enrolled = fitted.enrol(shifted[120:-50], covariates, minimum=1)
        left.append(enrolled.apply(shifted[-50:], covariates).mean().abs().mean())
    assert np.mean(alike) < 0.4 / np.sqrt(size)
    assert np.mean(left) < 0.2 + 0.8 / np.sqrt(size)


def test_a_feature_that_a_site_never_had_is_missing_for_it_alone():
    features, covariates, _ = sites((30, 30, 30), seed=0, shift=1.0, features=10)
    holed = features.assign(f1=features["f1"].mask(covariates["site"] == 0))
    fitted = Fitted.from_json(fit("shrinkage", holed, covariates, batch="site").to_json())
    assert_frame_equal(fitted.apply(features, covariates).isna(), holed.isna())


def test_trees_do_not_identify_shuffled_sites(data):
    features, covariates = radiogenomics(data)
    scores = []
    for seed in range(4):
        covariates["site"] = np.random.default_rng(seed).permutation(191) % 5
        table = fit("shrinkage", features[:130], covariates, batch="site").apply(features, covariates)
        forest = RandomForestClassifier(50, random_state=0).fit(table[:130], covariates["site"][:130])
        scores.append(forest.score(table[130:], covariates["site"][130:]))
    assert np.mean(scores) < 0.2 + 2 * np.sqrt(0.2 * 0.8 / (4 * 61))


@pytest.mark.slow
@pytest.mark.parametrize("name", quality.STUDIES)
def test_new_patients_of_real_sites_gain_and_those_of_shuffled_sites_lose_nothing(data, name):
    tables = quality.STUDIES[name][0](data)
    shuffled = quality.affected_pairs(name, *tables, shuffle=True, labels=["none", "shrinkage"])
    real = quality.affected_pairs(name, *tables, shuffle=False, labels=["none", "scores+joint", "shrinkage"])
    assert shuffled["shrinkage"] <= 1.2 * shuffled["none"]
    assert real["shrinkage"] <= min(1.05 * real["none"], real["scores+joint"])


def test_large_shifts_go_as_with_combat_and_an_unprotected_effect_stays():
    pairs, kept = quality.simulated("shrinkage", 1.5, cohort_count=8)
    assert pairs < 1.05 * quality.simulated("scores+joint", 1.5, cohort_count=8)[0]
    assert kept > 0.9
