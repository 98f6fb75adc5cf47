"""Filters, stability selection, and the refit on features that are stable across normalizations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from radlake.errors import Refusal
from radlake.models.cells import Selected
from radlake.models.cox import wald_scores
from radlake.models.families import family, matching
from radlake.models.prediction import evaluate_prediction
from radlake.models.predictor_options import Redundancy, Selection
from radlake.models.redundancy import distinct_columns
from radlake.models.rows import ContrastRow, RefitRow
from radlake.models.selection import make_selector, select_features, subsamples
from radlake.models.stability import evaluate_stability
from radlake.models.training import fit_transform
from tests.models.cohorts import make_cell, noise, only, scores, survival

QUICK = {"nested_subsamples": 20, "nested_keep": 19, "subsamples": 20, "keep": 19, "trees": 30}


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    x = noise(rng, (200, 40))
    return x, *survival(rng, 0.8 * x[:, 3] - 0.8 * x[:, 7])


@pytest.mark.parametrize(("method", "threshold"), [("spearman", 0.8), ("r2", 0.9)])
def test_redundant_features_are_dropped_in_order(method, threshold):
    rng = np.random.default_rng(1)
    x = np.exp(rng.normal(size=(40, 3)) @ rng.normal(size=(3, 600)) / 3).round(1)
    alike = np.abs(stats.spearmanr(x).statistic) if method == "spearman" else np.corrcoef(x.T) ** 2
    kept = []
    for column in range(600):
        if not (alike[column, kept] > threshold).any():
            kept.append(column)
    assert distinct_columns(x, Redundancy(method=method, threshold=threshold)).tolist() == kept


@pytest.mark.parametrize(("agreement", "most"), [(1, 2), (1, 20), (2, 3), (2, 20), (3, 20)])
def test_skipping_work_keeps_what_counting_every_subsample_keeps(planted, agreement, most):
    x, time, event = planted
    keys = QUICK | {"nested_keep": 14, "p_value": 0.3}
    settings, people = (
        Selection(**keys, agreement=agreement, subjects_per_feature=200 // most),
        np.arange(200),
    )
    drawn = subsamples(people, event, count=20, fraction=settings.fraction, seed=0)
    strongest, votes = np.argsort(-np.abs(wald_scores(x, time, event))), np.zeros(40)
    for name in settings.selectors:
        selector = make_selector(name, x, time, event, people, drawn, settings, seed=0)
        hits = sum(selector(subsample, strongest) for subsample in range(20))
        votes[strongest[hits >= 14][:most]] += 1
    found = select_features(x, time, event, people, settings, protocol="nested", seed=0)
    assert found.tolist() == np.flatnonzero(votes >= agreement).tolist()
    assert {3, 7} <= set(found)


def test_subsamples_take_whole_people_and_keep_the_share_of_events():
    people = np.repeat(np.arange(50), 2)
    first, second = subsamples(people, people < 10, count=2, fraction=0.9, seed=0)
    assert (first.sum(), len(set(people[first])), (people[first] < 10).sum()) == (90, 45, 18)
    assert (first != second).any()


@pytest.mark.parametrize("selector", ["univariate", "forest", "lasso"])
def test_each_selector_finds_a_planted_signal(planted, selector):
    settings = Selection(selectors=[selector], nested_subsamples=20, nested_keep=19)
    chosen = set(select_features(*planted, np.arange(200), settings, protocol="nested", seed=0))
    assert {3, 7} <= chosen
    assert len(chosen) <= 6


def test_a_selector_keeps_at_most_its_share_of_the_strongest(planted):
    settings = Selection(**QUICK, selectors=["univariate"], p_value=0.9, subjects_per_feature=100)
    assert select_features(*planted, np.arange(200), settings, protocol="nested", seed=0).tolist() == [3, 7]


def test_an_empty_signature_is_a_result_at_chance(planted):
    x, time, event = planted
    selection = QUICK | {"selectors": ["univariate"], "p_value": 1e-6}
    cell = make_cell(
        x[:, 10:],
        [0] * 200,
        time=time,
        classes=event,
        predictors={"selection": selection},
        models=["cox", "poisson"],
    )
    found = scores(evaluate_prediction(cell))
    assert (found["c_index"]["value"], found["signature_size"]["value"]) == (0.5, 0)
    assert found["c_index"]["note"] == "empty signature in 5 of 5 folds"


def test_drop_removes_the_features_that_differ_by_batch(planted):
    x, time, event = planted
    centres = np.arange(200) % 2
    cell = make_cell(
        x + np.outer(centres, np.arange(40) < 10),
        centres,
        time=time,
        classes=event,
        predictors={"drop_affected": True},
    )
    kept = fit_transform(cell, np.arange(200))[0].reduction.columns
    assert kept.min() >= 10
    assert len(kept) >= 25


def test_the_refit_loses_the_feature_that_normalization_changes(planted):
    x, time, event = planted
    rng = np.random.default_rng(3)
    keys = {"time": time, "classes": event, "predictors": {"selection": QUICK}, "stability": {"methods": 3}}
    tables = {"a": x, "b": np.exp(x), "c": x + np.outer(3 * rng.normal(size=200), np.arange(40) == 7)}
    cells = {name: make_cell(table, [0] * 200, **keys) for name, table in tables.items()}
    names = list(cells["a"].features.columns[[3, 7]])
    selected = [Selected("a", "none", names, {(0, fold): names for fold in range(5)})]
    rows = list(evaluate_stability(cells, selected))
    pairs = {(r.quantity, r.first_group, r.second_group): r.correlation for r in only(rows, ContrastRow)}
    assert pairs[names[1], "a", "c"] == pytest.approx(stats.spearmanr(x[:, 7], tables["c"][:, 7]).statistic)
    alone = make_cell(x[:, [3]], [0] * 200, time=time, classes=event, predictors={}, repeats=1)
    expected = scores(evaluate_prediction(alone))["c_index"]["value"]
    assert only(rows, RefitRow)[0].value == pytest.approx(expected)
    with pytest.raises(Refusal, match="only 1 normalizations"):
        list(evaluate_stability({"a": replace(cells["a"])}, selected))


def test_families_are_told_from_both_toolkits_names():
    names = [
        "wavelet-LLH_glcm_Contrast",
        "original_shape_Sphericity",
        "T1_ET_Histogram_Bins-16_Mean",
        "CT_Morphologic_Roundness",
        "age",
    ]
    assert [family(name) for name in names] == ["glcm", "shape", "firstorder", "shape", "other"]
    assert matching(names, ["Texture", "t1_*"]) == [names[0], names[2]]
    assert matching(names, []) == []
