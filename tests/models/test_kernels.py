"""The compiled kernels against scikit-survival, statsmodels and scikit-learn, on data with tied times."""

import numpy as np
import pytest
from scipy import stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import nelson_aalen_estimator
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg

from radlake.models.concordance import Pairs, concordance
from radlake.models.cox import fit_cox, wald_scores
from radlake.models.forests import fit_forest
from radlake.models.lasso import Lasso, tune_penalty
from radlake.models.ranks import ranks_by_column
from radlake.models.survival_forest import BINS, SurvivalForests
from radlake.models.trees import LEAF, Presorted, grow_forest
from tests.models.cohorts import survival


@pytest.fixture(scope="module")
def tied():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 30))
    time, event = survival(rng, 0.8 * x[:, 0] - 0.6 * x[:, 1])
    return x, np.ceil(time / 60), event


@pytest.mark.parametrize(("rows", "columns", "penalty"), [(150, 5, 0), (150, 30, 2.0), (20, 30, 1.0)])
def test_cox_equals_scikit_survival(tied, rows, columns, penalty):
    x, time, event = tied[0][:rows, :columns], tied[1][:rows], tied[2][:rows]
    expected = CoxPHSurvivalAnalysis(alpha=penalty, tol=1e-12).fit(x, Surv.from_arrays(event, time))
    fit = fit_cox(x, time, event, penalty=penalty)
    assert fit.converged
    np.testing.assert_allclose(fit.coefficients, expected.coef_, atol=1e-6)


def test_cox_survives_an_outlier_and_a_duplicated_predictor(tied):
    x, time, event = tied
    x = x[:, :2].copy()
    x[np.argmin(time + 100 * ~event), 0] = 40
    single = CoxPHSurvivalAnalysis(tol=1e-12).fit(x, Surv.from_arrays(event, time))
    doubled = np.column_stack([x, x[:, 0]])
    np.testing.assert_allclose(
        doubled @ fit_cox(doubled, time, event).coefficients, single.predict(x), atol=1e-4
    )


def test_wald_scores_equal_statsmodels(tied):
    x, time, event = tied
    expected = [PHReg(time, x[:, [j]], event, ties="breslow").fit().tvalues[0] for j in range(4)]
    np.testing.assert_allclose(wald_scores(x[:, :4], time, event), expected, rtol=1e-4)


def test_the_lasso_equals_coxnet(tied):
    x, time, event = tied
    path = CoxnetSurvivalAnalysis(l1_ratio=1, n_alphas=8, alpha_min_ratio=0.05, tol=1e-12)
    path.fit(x, Surv.from_arrays(event, time))
    lasso = Lasso.of(x, time, event)
    assert lasso.largest_penalty() == pytest.approx(path.alphas_[0])
    for penalty, expected in zip(path.alphas_, path.coef_.T, strict=True):
        np.testing.assert_allclose(lasso.solve(penalty), expected, atol=2e-3)


@pytest.mark.parametrize("timed", [True, False])
def test_the_lasso_on_some_rows_is_that_of_those_rows_alone(tied, timed):
    x, time, event = tied
    rows = np.random.default_rng(0).random(150) < 0.7
    rows[[0, time.argmax()]] = False
    part = Lasso.of(x, time if timed else time[:0], event).on(rows)
    alone = Lasso.of(x[rows], time[rows] if timed else time[:0], event[rows])
    beta = alone.solve(0.03)
    np.testing.assert_allclose(part.solve(0.03), beta, atol=1e-9)
    assert part.log_likelihood(beta) == pytest.approx(alone.log_likelihood(beta))
    assert part.largest_penalty() == pytest.approx(alone.largest_penalty())


def test_a_tuned_lasso_keeps_the_signal_and_little_noise(tied):
    lasso = Lasso.of(*tied)
    chosen = lasso.solve(tune_penalty(lasso, np.arange(150), np.random.default_rng(0))) != 0
    assert chosen[:2].all()
    assert chosen.sum() < 15


def test_repeated_visits_do_not_talk_the_lasso_into_a_smaller_penalty(tied):
    people = np.arange(150)
    once, thrice = (
        tune_penalty(Lasso.of(*(array[rows] for array in tied)), people[rows], np.random.default_rng(0))
        for rows in (people, np.repeat(people, 3))
    )
    assert thrice == pytest.approx(once)


def test_concordance_equals_scikit_survival_with_tied_times_and_risks(tied):
    x, time, event = tied
    risk = x[:, 0].round(1)
    assert concordance(time, event, risk) == pytest.approx(concordance_index_censored(event, time, risk)[0])


def test_weighted_stratified_concordance_equals_counting_resampled_strata(tied):
    x, time, event = tied
    risk, strata = x[:, 0].round(1), np.arange(150) % 4
    draws = np.random.default_rng(1).integers(150, size=150)
    counts = np.zeros(3)
    for stratum in range(4):
        rows = draws[strata[draws] == stratum]
        counts += concordance_index_censored(event[rows], time[rows], risk[rows])[1:4]
    weights = np.bincount(draws, minlength=150)[:, None].astype(float)
    found = Pairs.of(time, event, risk, strata).concordance(weights, np.arange(150))
    assert found[0] == pytest.approx(counts @ [1, 0, 0.5] / counts.sum())


def test_a_tree_that_tries_every_feature_splits_as_scikit_learns_does():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(300, 6)).round(1)
    classes = np.digitize(x[:, 0] + x[:, 1] * x[:, 2] + rng.normal(size=300), [-0.5, 0.7])
    bag = np.bincount(rng.integers(300, size=300), minlength=300).astype(float)
    nodes = grow_forest(Presorted.of(x), classes, bag[None], tried=6, min_leaf=25, seed=0)
    rows = np.repeat(np.arange(300), bag.astype(int))
    tree = DecisionTreeClassifier(min_samples_leaf=25, random_state=0).fit(x[rows], classes[rows]).tree_
    ours, theirs = nodes.feature != LEAF, tree.feature >= 0
    found = sorted(zip(nodes.feature[ours], nodes.threshold[ours].round(4), strict=True))
    assert len(found) > 5
    assert found == sorted(zip(tree.feature[theirs], tree.threshold[theirs].round(4), strict=True))


def test_a_forest_agrees_with_scikit_learns_probabilities_and_importances():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(300, 16))
    classes = np.digitize(x[:, 0] + 0.5 * x[:, 1] + 0.3 * rng.normal(size=300), [-0.5, 0.5])
    ours = fit_forest(x[:200], classes[:200], n_classes=3, trees=400, rng=rng)
    theirs = RandomForestClassifier(400, random_state=0).fit(x[:200], classes[:200])
    assert np.abs(ours.predict(x[200:]) - theirs.predict_proba(x[200:])).mean() < 0.03
    np.testing.assert_allclose(ours.importances, theirs.feature_importances_, atol=0.02)


def test_ranks_equal_scipys_with_ties_and_missing_values():
    x = np.random.default_rng(0).normal(size=(40, 6)).round(1)
    x[::7, 2], x[:, 3] = np.nan, np.nan
    np.testing.assert_array_equal(ranks_by_column(x).T, stats.rankdata(x, axis=0, nan_policy="omit"))


def splits_by_exhaustive_search(bins, time, event, depth=0):
    """Yield the feature and depth of each split of a log-rank tree with leaves of 15 rows."""
    if len(bins) < 30:
        return
    times, hazard = nelson_aalen_estimator(event, time)
    residual = event - hazard[np.searchsorted(times, time)]
    left = bins[:, :, None] <= np.arange(BINS)
    n_left = left.sum(axis=0)
    sides = np.where(np.minimum(n_left, len(bins) - n_left) >= 15, n_left * (len(bins) - n_left), np.inf)
    score = np.einsum("r,rfc->fc", residual, left) ** 2 / sides
    if score.max() > 0:
        feature, cut = np.unravel_index(score.argmax(), score.shape)
        yield feature, depth
        for side in (left[:, feature, cut], ~left[:, feature, cut]):
            yield from splits_by_exhaustive_search(bins[side], time[side], event[side], depth + 1)


@pytest.mark.parametrize(("n", "p"), [(150, 30), (200, 70), (900, 5)])
def test_a_survival_tree_that_tries_every_feature_equals_an_exhaustive_search(n, p):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, p)).round(1)
    time, event = survival(rng, 0.8 * x[:, 0] - 0.6 * x[:, 1])
    time, rows = np.ceil(time / 60), rng.integers(n, size=n)
    bins = (stats.rankdata(x, axis=0) - 1) * BINS // n
    splits = list(splits_by_exhaustive_search(bins[rows], time[rows], event[rows]))
    last = 1 + max(depth for _, depth in splits)
    expected = [min((depth for own, depth in splits if own == j), default=last) for j in range(p)]
    assert last > 2
    bag = np.bincount(rows, minlength=n)[np.argsort(time, kind="stable")].astype(np.uint32)
    found = SurvivalForests(x, time, event, tried=p).total_depths(bag[None], np.zeros(1, np.uint64))
    assert found.tolist() == expected


@pytest.mark.parametrize("n", [150, 40_000])
def test_prognostic_features_split_nearest_the_root(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 30))
    forests = SurvivalForests(x, *survival(rng, 0.8 * x[:, 0] - 0.6 * x[:, 1]))
    depths = forests.minimal_depths(np.ones(n, bool), trees=200 if n == 150 else 20, seed=0)
    assert set(np.argsort(depths)[:2]) == {0, 1}


def test_a_forest_sees_only_the_drawn_rows(tied):
    x, time, event = tied
    drawn = np.arange(150) < 100
    found, changed = (
        SurvivalForests(x, time, own).minimal_depths(drawn, trees=20, seed=0)
        for own in (event, event & drawn)
    )
    np.testing.assert_array_equal(found, changed)
