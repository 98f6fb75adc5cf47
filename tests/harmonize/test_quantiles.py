"""The maps to a normal distribution, and the presets' method that rests on one."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import QuantileTransformer

from tests.harmonize.cohorts import (
    effect_size,
    fit,
    harmonized,
    out_of_fold,
    synthetic,
)

ON_SCORES = "scores+joint"


def test_each_batch_is_mapped_as_by_scikit_learn():
    features, covariates, _ = synthetic(rows=200, skewed=True)
    training, later = features[:150], features[150:]
    found = fit("quantile", training, covariates, batch="b0").apply(features, covariates)
    for _, rows in features.groupby(covariates["b0"]):
        peer = QuantileTransformer(n_quantiles=20, output_distribution="normal").fit(
            rows.drop(later.index, errors="ignore")
        )
        np.testing.assert_allclose(found.loc[rows.index], peer.transform(rows), atol=1e-6)
    expected = harmonized("combat", found[:150], covariates, batch="b0")
    np.testing.assert_allclose(harmonized("quantile+combat", training, covariates, batch="b0"), expected)


def test_normal_scores_are_near_exact_ones_keep_the_order_and_leave_no_ties():
    features, _, _ = synthetic(rows=400, skewed=True)
    features["mostly_zero"] = features["f1"].where(np.arange(400) % 4 == 0, 0.0)
    one_batch = pd.DataFrame({"centre": "A"}, features.index)
    fitted = fit(ON_SCORES, features, one_batch)
    scores = fitted.apply(features, one_batch)
    assert (scores.nunique() == 400).all()
    for name in features:
        ordered = scores[name].sort_values()
        assert features.loc[ordered.index, name].is_monotonic_increasing
        assert np.median(np.abs(ordered - stats.norm.ppf((np.arange(400) + 0.5) / 400))) < 0.03
    far = features[:3].assign(f1=features["f1"].max() * np.array([2, 3, 1000]))
    assert fitted.apply(far, one_batch)["f1"].between(3, 12).all()
    assert fitted.apply(far, one_batch)["f1"].diff().dropna().gt(0).all()
    reseeded = fit(ON_SCORES, features, one_batch, seed=1).apply(features, one_batch)
    assert (reseeded["f0"] != scores["f0"]).any()
    assert reseeded["f1"].equals(scores["f1"])


def test_normal_scores_leave_no_fingerprint_of_a_meaningless_batch():
    features, covariates, _ = synthetic(rows=400, levels=(4,), shift=0, skewed=True)
    features.iloc[:, ::3] = features.iloc[:, ::3].round()

    def accuracy(label):
        table = fit(label, features[:250], covariates, batch="b0").apply(features, covariates)
        forest = RandomForestClassifier(50, random_state=0).fit(table[:250], covariates["b0"][:250])
        return forest.score(table[250:], covariates["b0"][250:])

    assert accuracy("combat") > 0.7
    assert accuracy(ON_SCORES) < 0.35


@pytest.mark.parametrize("skewed", [False, True])
def test_combat_on_scores_keeps_a_planted_effect_that_is_not_protected(skewed):
    features, covariates, truth = synthetic(
        100, rows=300, features=60, levels=(3, 2, 2), planted=0.8, skewed=skewed
    )
    found = out_of_fold(
        ON_SCORES, features, covariates, seed=100, batch=["b0", "b1", "b2"], protect=["age", "sex"]
    )
    planted = effect_size(truth, covariates)
    assert effect_size(features, covariates) < 0.8 * planted
    assert 0.9 * planted < effect_size(found, covariates) < 1.05 * planted
