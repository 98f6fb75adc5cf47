"""Coefficients, baseline survival, curves and the elastic net, against the reference libraries."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import proportional_hazard_test
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, cumulative_dynamic_auc
from sksurv.util import Surv
from statsmodels.stats.proportion import proportion_confint

from radlake.errors import Refusal
from radlake.models.curves import cross_validated_curves
from radlake.models.holdout import holdout_rows
from radlake.models.lasso import Lasso
from radlake.models.prediction import evaluate_prediction
from radlake.models.recipe import Recipe
from radlake.models.rows import CurveRow, HoldoutRow, PredictionRow, RecipeRow, TermRow
from radlake.models.terms import model_rows
from radlake.models.validation import Validator
from tests.models.cohorts import make_cell, only, scores, survival

N = 240
RNG = np.random.default_rng(3)
X = RNG.normal(size=(N, 3)) * [1, 5, 0.2] + [0, 10, 1]
AGE, SEX = RNG.normal(60, 9, N), RNG.choice(["f", "m"], N).astype(object)
TIME, EVENT = survival(RNG, 0.8 * X[:, 0] + 0.5 * (SEX == "m"))
CLASSES = RNG.random(N) < 1 / (1 + np.exp(-1.5 * X[:, 0]))
STANDARD = (X - X.mean(axis=0)) / X.std(axis=0)
DESIGN = np.column_stack([STANDARD, (AGE - AGE.mean()) / AGE.std(), (SEX == "m") - np.mean(SEX == "m")])


def cell_of(rows=slice(None), *, time=TIME, centres=np.zeros(N, int), **keys):  # noqa: B008
    outcome = {"classes": CLASSES[rows]} if time is None else {"time": time[rows], "classes": EVENT[rows]}
    covariates = {"age": AGE[rows], "sex": SEX[rows]}
    keys = {"predictors": {}, "clinical": ["age", "sex"], **outcome, **keys}
    return make_cell(X[rows], centres[rows], covariates=covariates, **keys)


def frame(rows, kind):
    return pd.DataFrame(map(asdict, only(rows, kind)))


def terms(cell, volume=None):
    return frame(model_rows(Validator(cell), volume), TermRow)


@pytest.mark.parametrize(
    ("keys", "reference"),
    [
        ({}, lambda: sm.PHReg(TIME, DESIGN, EVENT).fit()),
        (
            {"models": "poisson"},
            lambda: sm.GLM(
                EVENT * 1.0, np.c_[DESIGN, np.ones(N)], sm.families.Poisson(), exposure=TIME
            ).fit(),
        ),
        (
            {"time": None, "models": "logistic", "penalty": 0},
            lambda: sm.Logit(CLASSES * 1.0, np.c_[DESIGN, np.ones(N)]).fit(disp=0),
        ),
        (
            {"time": None, "models": "logistic", "penalty": 0, "people": np.arange(N) // 2},
            lambda: sm.Logit(CLASSES * 1.0, np.c_[DESIGN, np.ones(N)]).fit(
                disp=0, cov_type="cluster", cov_kwds={"groups": np.arange(N) // 2, "use_correction": False}
            ),
        ),
    ],
    ids=["cox with ties", "poisson", "logistic", "logistic with two visits"],
)
def test_ratios_and_their_intervals_equal_statsmodels(keys, reference):
    found, expected = terms(cell_of(**keys)), reference()
    assert found["ratio"].to_numpy() == pytest.approx(np.exp(expected.params[:5]), rel=2e-3)
    assert found[["ci_low", "ci_high"]].to_numpy() == pytest.approx(np.exp(expected.conf_int()[:5]), rel=2e-3)
    assert found.iloc[-1][["predictor", "reference_level"]].tolist() == ["sex=m", "f"]
    assert not found["optimistic"].any()


def test_proportional_hazards_and_repeated_visits_equal_lifelines():
    time, people = TIME + RNG.random(N) / 2, np.arange(N) // 2  # Without ties, Efron's rule is Breslow's.
    table = pd.DataFrame(DESIGN, columns=list("ABCDE")).assign(t=time, e=EVENT)
    expected = proportional_hazard_test(CoxPHFitter().fit(table, "t", "e"), table, time_transform="km")
    assert terms(cell_of(time=time))["proportional_hazards_p"].to_numpy() == pytest.approx(
        expected.p_value, rel=1e-3
    )
    clustered = CoxPHFitter().fit(table.assign(person=people), "t", "e", cluster_col="person").summary
    found = terms(cell_of(time=time, people=people))
    assert found["ci_low"].to_numpy() == pytest.approx(clustered["exp(coef) lower 95%"].to_numpy(), rel=1e-3)


def test_an_effect_that_wears_off_breaks_proportional_hazards():
    early = RNG.exponential(200 * np.exp(-2 * X[:, 0]))
    cell = cell_of(time=np.where(early < 60, early, 60 + RNG.exponential(300, N)))
    rows = list(model_rows(Validator(cell), None))
    assert scores(rows)["proportional_hazards_p"]["value"] < 0.001
    assert frame(rows, TermRow)["proportional_hazards_p"].idxmin() == 0


def test_a_feature_that_follows_volume_is_flagged():
    volume = np.exp(-X[:, 1] / 5 + RNG.normal(0, 0.05, N))
    found = terms(cell_of(), volume)
    assert found["volume_correlation"].to_numpy() == pytest.approx(spearmanr(DESIGN, volume)[0][-1, :-1])
    assert found["volume_in_disguise"].tolist() == [False, True, False, False, False]


def test_survival_probabilities_equal_scikit_survival_and_follow_from_the_terms():
    cell = cell_of(horizons=[100, 365, 99_999])
    rows = list(model_rows(Validator(cell), None))
    recipe, found = Recipe.from_json(only(rows, RecipeRow)[0].recipe), frame(rows, TermRow)
    values = np.column_stack([X, AGE, SEX == "m"])
    risk = (values - found["mean"].to_numpy()) / found["sd"].to_numpy() @ found["coefficient"].to_numpy()
    assert risk == pytest.approx(recipe.predict(cell.features, cell.subjects.covariates)["risk"].to_numpy())
    curves = (
        CoxPHSurvivalAnalysis().fit(DESIGN, Surv.from_arrays(EVENT, TIME)).predict_survival_function(DESIGN)
    )
    assert recipe.horizons == (100, 365)
    expected = np.array([curve([100, 365]) for curve in curves])
    assert recipe.baseline.survival(risk, recipe.horizons) == pytest.approx(expected, abs=1e-6)


TRAIN, TEST = slice(140), slice(140, None)


def test_a_test_sets_survival_curves_equal_the_references():
    recipe = Validator(cell_of(TRAIN, horizons=200)).recipe()
    rows = list(holdout_rows(recipe, cell_of(TEST, horizons=200)))
    risk, curves = frame(rows, PredictionRow)["score"].to_numpy(), frame(rows, CurveRow)
    outcome, days = Surv.from_arrays(EVENT[TEST], TIME[TEST]), recipe.baseline.days
    surviving, own = (
        recipe.baseline.survival(risk, days),
        curves[curves["series"] == "model"].groupby("curve"),
    )
    areas, errors = (
        cumulative_dynamic_auc(outcome, outcome, risk, days)[0],
        brier_score(outcome, outcome, surviving, days)[1],
    )
    assert own.get_group("auc")["y"].to_numpy() == pytest.approx(areas)
    assert own.get_group("brier")["y"].to_numpy() == pytest.approx(errors)
    at, roc = days.index(200), own.get_group("roc")
    assert scores(rows)["brier_at_200_test"]["value"] == pytest.approx(errors[at])
    assert np.trapezoid(roc["y"], roc["x"]) == pytest.approx(areas[at], abs=0.01)
    slope = sm.PHReg(TIME[TEST], risk[:, None], EVENT[TEST]).fit()
    found = scores(rows)["calibration_slope_test"]
    assert [found["ci_low"], found["ci_high"]] == pytest.approx(slope.conf_int()[0], rel=1e-5)
    highest = np.argsort(risk)[-20:]
    curve = KaplanMeierFitter().fit(TIME[TEST][highest], EVENT[TEST][highest])
    bounds = 1 - curve.confidence_interval_.loc[:200].iloc[-1].to_numpy()[::-1]
    point = own.get_group("calibration").iloc[-1]
    assert point[["y", "ci_low", "ci_high"]].tolist() == pytest.approx([1 - curve.predict(200), *bounds])


def test_censoring_is_estimated_within_each_centre():
    centres = np.arange(N) % 2
    end = np.where(centres, RNG.exponential(250, N), np.inf)
    time, event = np.minimum(TIME, end), (end >= TIME) & EVENT
    cell = make_cell(X, centres, time=time, classes=event, predictors={}, horizons=150)
    recipe = Validator(cell).recipe()
    rows = list(holdout_rows(recipe, cell))
    surviving = recipe.baseline.survival(frame(rows, PredictionRow)["score"].to_numpy(), (150,))
    outcomes = [Surv.from_arrays(event[centres == each], time[centres == each]) for each in (0, 1)]
    each = [brier_score(own, own, surviving[centres == at], [150])[1][0] for at, own in enumerate(outcomes)]
    assert scores(rows)["brier_at_150_test"]["value"] == pytest.approx(np.mean(each))


def test_a_test_sets_classification_curves_equal_the_references():
    keys = {"time": None, "models": "logistic"}
    rows = list(holdout_rows(Validator(cell_of(TRAIN, **keys)).recipe(), cell_of(TEST, **keys)))
    chance, truth = frame(rows, PredictionRow)["score"].to_numpy(), CLASSES[TEST]
    curves = frame(rows, CurveRow).set_index(["curve", "series"]).sort_index()
    assert scores(rows)["auc_test"]["value"] == pytest.approx(roc_auc_score(truth, chance))
    benefit = curves.loc["decision", "model"].set_index("x")["y"][0.3]
    assert benefit == pytest.approx(np.mean((chance >= 0.3) * np.where(truth, 1, -0.3 / 0.7)))
    lowest = truth[np.argsort(chance)[:20]]
    point = curves.loc["calibration", "model"].sort_values("x").iloc[0]
    assert [point["ci_low"], point["ci_high"]] == pytest.approx(
        proportion_confint(lowest.sum(), 20, method="wilson")
    )


def test_a_new_batch_is_enrolled_unless_it_is_too_small():
    centres = np.select([np.arange(N) < 140, np.arange(N) < N - 4], [np.arange(N) % 2, 2], 3)
    keys = {"centres": centres, "harmonization": "combat"}
    recipe, test = Validator(cell_of(TRAIN, **keys)).recipe(), cell_of(TEST, **keys)
    rows = list(holdout_rows(recipe, replace(test, features=test.features + 40)))
    (found,) = only(rows, HoldoutRow)
    assert (found.enrolled, found.n_subjects, found.n_unscored) == (["centre c2"], 96, 4)
    assert abs(frame(rows, PredictionRow)["score"].mean()) < 0.3
    with pytest.raises(Refusal, match="a new batch needs 10 scans"):
        list(holdout_rows(recipe, cell_of(slice(-4, None), **keys)))


def test_cross_validated_curves_show_a_planted_effect_and_none_in_noise():
    def gain(cell):
        curves = frame(cross_validated_curves(Validator(cell)), CurveRow)
        at = curves[curves["day"] == 200].groupby(["curve", "series"]).first()
        return at["ci_low"]["auc", "model"], at["y"]["brier", "no model"] - at["y"]["brier", "model"]

    low, better = gain(cell_of(horizons=200))
    assert low > 0.6 and better > 0.02
    low, better = gain(
        make_cell(X[::-1], np.zeros(N, int), time=TIME, classes=EVENT, predictors={}, horizons=200)
    )
    assert low < 0.5 and better < 0.005


WIDE = np.random.default_rng(5).normal(size=(N, 60)) + STANDARD[:, :1] * (np.arange(60) < 2) * 3
WIDE = (WIDE - WIDE.mean(axis=0)) / WIDE.std(axis=0)


@pytest.mark.parametrize("l1_ratio", [0.2, 1.0])
def test_the_elastic_net_equals_the_references(l1_ratio):
    time = TIME + np.linspace(0, 0.5, N)
    cox = CoxnetSurvivalAnalysis(l1_ratio=l1_ratio, alphas=[0.05], tol=1e-14).fit(
        WIDE, Surv.from_arrays(EVENT, time)
    )
    assert Lasso.of(WIDE, time, EVENT, l1_ratio=l1_ratio).solve(0.05) == pytest.approx(
        cox.coef_[:, 0], abs=2e-3
    )
    logistic = LogisticRegression(
        C=1 / (0.02 * N), l1_ratio=l1_ratio, solver="saga", tol=1e-8, max_iter=9_999
    )
    logistic.fit(WIDE, CLASSES)
    found = Lasso.of(WIDE, np.empty(0), CLASSES, l1_ratio=l1_ratio).solve(0.02)
    assert found == pytest.approx([*logistic.coef_[0], *logistic.intercept_], abs=2e-3)


@pytest.mark.parametrize(
    ("model", "outcome"),
    [("elastic-net-cox", {"time": TIME, "classes": EVENT}), ("elastic-net-logistic", {"classes": CLASSES})],
)
def test_the_elastic_net_finds_planted_features_and_nothing_after_shuffling(model, outcome):
    cell, shuffled = (make_cell(x, np.zeros(N, int), models=model, **outcome) for x in (WIDE, WIDE[::-1]))
    found = terms(cell)
    assert found["position"][found["coefficient"].abs().idxmax()] <= 2 and len(found) < 30
    assert found["optimistic"].all() and found["ci_low"].isna().all() and set(found["source"]) == {"feature"}
    planted, null = (scores(evaluate_prediction(each))[cell.setup.metric] for each in (cell, shuffled))
    assert planted["ci_low"] > 0.55 and null["ci_low"] < 0.5 < null["ci_high"]
