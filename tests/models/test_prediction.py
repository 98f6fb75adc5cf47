"""Survival and classification cells: their scores against references, and what they must not learn from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import chi2
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored, cumulative_dynamic_auc
from sksurv.util import Surv
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import survdiff

from radlake.errors import Refusal
from radlake.models.metrics import auc_at
from radlake.models.prediction import evaluate_prediction
from radlake.models.rows import CentreRow, FeatureRow, PredictionRow, ScoreRow
from radlake.models.scoring import instability
from radlake.models.splits import cross_validation, unseen_centres
from radlake.models.validation import Held, Validator
from tests.models.cohorts import make_cell, noise, only, scores, survival

N = 150
CENTRES = np.arange(N) % 3


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=N)
    return noise(rng, (N, 20)) + cause[:, None], *survival(rng, cause)


def predictions(rows, model):
    return pd.DataFrame([vars(row) for row in only(rows, PredictionRow) if row.model == model])


def test_cross_validated_cox_equals_a_scikit_survival_pipeline(planted):
    x, time, event = planted
    cell = make_cell(x, CENTRES, time=time, classes=event, repeats=2)
    within, pooled = np.zeros(3), np.zeros(3)
    for split in cross_validation(cell):
        pipeline = make_pipeline(StandardScaler(), PCA(5), CoxPHSurvivalAnalysis())
        risk = pipeline.fit(x[split.train], Surv.from_arrays(event, time)[split.train]).predict(x)
        test = split.parts[0][0]
        pooled += concordance_index_censored(event[test], time[test], risk[test])[1:4]
        for rows in (test[CENTRES[test] == centre] for centre in range(3)):
            within += concordance_index_censored(event[rows], time[rows], risk[rows])[1:4]
    found = scores(evaluate_prediction(cell))
    assert found["c_index"]["value"] == pytest.approx(within[0] / within.sum())
    assert found["c_index_pooled"]["value"] == pytest.approx(pooled[0] / pooled.sum())
    assert 0.6 < found["c_index"]["ci_low"] < found["c_index"]["value"] < found["c_index"]["ci_high"] < 0.85


@pytest.mark.parametrize(
    ("keys", "metric", "variance"),
    [
        ({}, "balanced_accuracy", 2),
        ({"leave_one_centre_out": True}, "balanced_accuracy_unseen", 2),
        ({"train_centre": "c0"}, "balanced_accuracy_unseen", 1),
    ],
)
def test_intervals_are_wider_where_the_people_scored_train_each_others_models(keys, metric, variance):
    x, rows = noise(np.random.default_rng(0), (600, 3)), np.arange(600)
    cell = make_cell(x, rows % 3, classes=rows % 2, models=["logistic"], repeats=1, **keys)
    found = scores(evaluate_prediction(cell))[metric]
    binomial = 2 * 1.96 * np.sqrt(0.25 / found["n_subjects"])
    assert found["ci_high"] - found["ci_low"] == pytest.approx(binomial * np.sqrt(variance), rel=0.1)


def test_poisson_errors_and_both_aics_equal_statsmodels(planted):
    x, time, event = planted[0][:, :3], *planted[1:]
    cell = make_cell(
        x, CENTRES, time=time, classes=event, predictors={}, models=["poisson", "cox"], repeats=1
    )
    rows = list(evaluate_prediction(cell))
    design, expected = sm.add_constant(x), np.empty(N)

    def glm(train):
        return sm.GLM(event[train] * 1.0, design[train], sm.families.Poisson(), exposure=time[train]).fit()

    for split in cross_validation(cell):
        test = split.parts[0][0]
        expected[test] = glm(split.train).predict(design[test], exposure=time[test])
    found = {(row.model, row.metric): row.value for row in only(rows, ScoreRow)}
    assert found["poisson", "mse"] == pytest.approx(metrics.mean_squared_error(event, expected))
    assert found["poisson", "deviance"] == pytest.approx(metrics.mean_poisson_deviance(event, expected))
    assert found["poisson", "aic"] == pytest.approx(glm(np.arange(N)).aic)
    assert found["cox", "aic"] == pytest.approx(6 - 2 * PHReg(time, x, event, ties="breslow").fit().llf)


def test_risk_groups_halve_each_centre_and_their_test_is_statsmodels_over_the_design_effect(planted):
    x, time, event = planted
    cell = make_cell(x + CENTRES[:, None], CENTRES, time=time, classes=event)
    rows = list(evaluate_prediction(cell))
    high = predictions(rows, "cox")["predicted"].to_numpy() == "high"
    assert np.bincount(CENTRES[high]).tolist() == [25, 25, 25]
    statistic, _ = survdiff(time, event, high, strata=CENTRES)
    design_effect = 1 / (1 - instability(cell, Validator(cell).run(cross_validation(cell)).held("cox")))
    assert scores(rows)["logrank_p"]["value"] == pytest.approx(chi2.sf(statistic / design_effect, 1))
    assert design_effect < 1.5


def test_the_patients_of_a_failed_fold_join_no_risk_group():
    time = np.arange(1.0, 41)
    x = -np.where(time == 7, 30.5, time)[:, None]  # Without this one patient, the likelihood has no maximum.
    cell = make_cell(x, [0] * 40, time=time, classes=time < 40, predictors={}, repeats=1)
    rows = list(evaluate_prediction(cell))
    found = predictions(rows, "cox")
    failed = found["folds"].str[0] == found["folds"][6][0]
    assert scores(rows)["c_index"]["n_failed_folds"] == 1
    assert found["predicted"].isna().tolist() == failed.tolist()
    assert found["predicted"].value_counts().tolist() == [16, 16]


def test_the_auc_at_a_horizon_equals_scikit_survival_and_none_is_given_beyond_follow_up(planted):
    x, time, event = planted
    cell = make_cell(x, [0] * N, time=time, classes=event, horizons=[200, 99_999])
    held = Held(np.arange(N), np.zeros(N, int), x[:, :1], np.zeros(N, int))
    outcome = Surv.from_arrays(event, time)
    expected = cumulative_dynamic_auc(outcome, outcome, x[:, 0], [200])[0]
    assert auc_at(cell.subjects, held, horizon=200)(np.ones((N, 1))) == pytest.approx(expected)
    assert [name for name in scores(evaluate_prediction(cell)) if "auc" in name] == ["auc_at_200"]


def test_classification_scores_equal_scikit_learn(planted):
    x, truth = planted[0], planted[1] < 150
    cell = make_cell(x, [0] * N, classes=truth, models=["logistic", "forest"], repeats=1)
    probability, chosen, fold_aucs = np.empty(N), np.empty(N, bool), []
    for split in cross_validation(cell):
        test = split.parts[0][0]
        pipeline = make_pipeline(StandardScaler(), LogisticRegression()).fit(
            x[split.train], truth[split.train]
        )
        probability[test] = pipeline.predict_proba(x[test])[:, 1]
        chosen[test] = probability[test] > truth[split.train].mean()
        fold_aucs.append(
            (metrics.roc_auc_score(truth[test], probability[test]), truth[test].sum() * (~truth[test]).sum())
        )
    rows = list(evaluate_prediction(cell))
    found = {name: row["value"] for name, row in scores(rows).items()}
    aucs, pairs = np.transpose(fold_aucs)
    assert found == pytest.approx(
        {
            "auc": np.average(aucs, weights=pairs),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, chosen),
            "brier": metrics.brier_score_loss(truth, probability),
            "calibration_offset": truth.mean() - probability.mean(),
            "calibration_slope": np.polyfit(probability, truth, 1)[0],
        }
    )
    assert sum(row.importance for row in only(rows, FeatureRow)) == pytest.approx(1)


@pytest.mark.parametrize("model", ["forest", "logistic"])
def test_three_classes_are_scored_by_balanced_accuracy(planted, model):
    classes = np.arange(N) // 50
    cell = make_cell(
        planted[0] + 3 * np.eye(3, 20)[classes],
        CENTRES,
        classes=classes,
        models=[model],
        metric="balanced_accuracy",
    )
    assert scores(evaluate_prediction(cell))["balanced_accuracy"]["value"] > 0.85


@pytest.mark.parametrize(("protocol", "leaks"), [("nested", False), ("as-published", True)])
def test_a_prediction_depends_on_other_held_out_rows_only_as_published(planted, protocol, leaks):
    x, time, event = planted
    selection = {
        "selectors": ["univariate"],
        "nested_subsamples": 5,
        "nested_keep": 4,
        "subsamples": 5,
        "keep": 4,
    }
    steps = {"drop_affected": True, "redundancy": {}, "selection": selection, "pca": 3}
    cell = make_cell(
        x, CENTRES, time=time, classes=event, harmonization="combat", predictors=steps, protocol=protocol
    )
    split = next(cross_validation(cell))
    others = np.isin(np.arange(N), split.parts[0][0][1:])
    changed = replace(
        cell,
        features=cell.features + 5 * others[:, None],
        subjects=replace(cell.subjects, time=np.where(others, 1.0, time)),
    )
    before, after = (Validator(each).run([split]).held("cox").values[0, 0] for each in (cell, changed))
    assert (before != pytest.approx(after, abs=1e-12)) == leaks


def test_folds_keep_people_together_and_share_out_centres_and_events(planted):
    x, time, event = (np.repeat(array, 2, axis=0) for array in planted)
    people = np.repeat(np.arange(N), 2)
    cell = make_cell(x, CENTRES[people], time=time, classes=event, people=people, repeats=2)
    tests = [split.parts[0][0] for split in cross_validation(cell)]
    assert all(np.bincount(CENTRES[people[test]]).tolist() == [20, 20, 20] for test in tests)
    assert all(len(set(people[test])) == 30 for test in tests)
    assert np.ptp([event[test].sum() for test in tests]) <= 6
    assert not np.array_equal(tests[0], tests[5])
    twice = scores(evaluate_prediction(cell))["c_index"]
    once = scores(
        evaluate_prediction(make_cell(planted[0], CENTRES, time=planted[1], classes=planted[2], repeats=2))
    )["c_index"]
    assert twice["n_subjects"] == N
    assert (twice["ci_low"], twice["ci_high"]) == pytest.approx((once["ci_low"], once["ci_high"]), abs=0.002)


def test_a_held_out_centre_is_enrolled_from_its_other_scans(planted):
    x, time, event = planted
    centres = np.repeat([0, 1, 2], [72, 70, 8])
    cell = make_cell(
        x * (1 + centres[:, None]),
        centres,
        time=time,
        classes=event,
        harmonization="combat",
        leave_one_centre_out=True,
    )
    for split in unseen_centres(cell):
        for scored, calibration in split.parts:
            assert (
                set(centres[scored]) == set(centres[calibration]) == set(range(3)) - set(centres[split.train])
            )
            assert not set(scored) & set(calibration)
    rows = list(evaluate_prediction(cell))
    by_centre = {row.centre: row for row in only(rows, CentreRow)}
    assert [row.n_subjects for row in by_centre.values()] == [72, 70, 8]
    assert scores(rows)["c_index_unseen"]["ci_low"] > 0.6


def test_harmonization_lets_a_model_from_one_centre_work_at_shifted_ones(planted):
    classes = np.arange(N) % 2
    x = planted[0] + 3 * classes[:, None] + 8 * CENTRES[:, None]
    accuracy = {
        label: scores(
            evaluate_prediction(
                make_cell(x, CENTRES, classes=classes, harmonization=label, train_centre="c0", trees=30)
            )
        )
        for label in ("none", "combat")
    }
    assert accuracy["none"]["balanced_accuracy"]["value"] > 0.85
    assert accuracy["none"]["balanced_accuracy_unseen"]["value"] == pytest.approx(0.5)
    assert accuracy["combat"]["balanced_accuracy_unseen"]["value"] > 0.85


def test_more_predictors_than_events_support_need_restraint(planted):
    x, time, event = (array[:60] for array in planted)
    with pytest.raises(Refusal, match=r"20 predictors are more than \d+ training events"):
        list(evaluate_prediction(make_cell(x, [0] * 60, time=time, classes=event, predictors={})))
    penalised = make_cell(x, [0] * 60, time=time, classes=event, predictors={}, penalty=10)
    assert scores(evaluate_prediction(penalised))["c_index"]["value"] > 0.6


def test_failed_fits_and_undefined_folds_are_counted():
    time = np.arange(1.0, 41)
    separated = make_cell(-time[:, None], [0] * 40, time=time, classes=time < 40, predictors={}, repeats=1)
    assert scores(evaluate_prediction(separated))["c_index"]["note"] == "failed fit in 5 of 5 folds"
    rare = make_cell(
        noise(np.random.default_rng(0), (40, 3)), [0] * 40, classes=time < 4, trees=10, repeats=1
    )
    assert scores(evaluate_prediction(rare))["auc"]["note"] == "score undefined in 2 of 5 folds"


def test_combat_refuses_a_site_of_one_as_too_small_whichever_fold_holds_it(planted):
    centres = np.where(np.arange(N) == 0, 3, CENTRES)
    cell = make_cell(
        planted[0], centres, time=planted[1], classes=planted[2], harmonization="combat", repeats=1
    )
    for split in cross_validation(cell):
        with pytest.raises(Refusal, match=r"'c3' \(1\) has fewer than 3 training rows; use `shrinkage`"):
            Validator(cell).run([split])
