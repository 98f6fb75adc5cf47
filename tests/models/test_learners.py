"""The registries of models and of kinds of experiment, and users' own of each."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestCentroid
from sklearn.preprocessing import scale

from radlake.errors import Refusal, StudyError
from radlake.models.kinds import KINDS, Classification
from radlake.models.learners import LEARNERS, Learner
from radlake.models.prediction import evaluate_prediction
from radlake.models.recipe import Recipe
from radlake.models.validation import Validator
from tests.models.cohorts import make_cell, noise, scores, survival

OUTSIDE = Path(__file__).parents[1] / "outside" / "model.py"
CENTRES = np.arange(90) % 3


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=90)
    return noise(rng, (90, 6)) + cause[:, None], *survival(rng, cause)


def test_a_users_classifier_is_stored_as_json_without_its_path(planted):
    x, classes = planted[0], planted[1] < 150
    cell = make_cell(x, CENTRES, classes=classes, models=f"{OUTSIDE}:nearest_centroid")
    found, text = scores(evaluate_prediction(cell))["auc"], Validator(cell).recipe().to_json()
    assert (found["model"], found["ci_low"] > 0.5) == ("nearest_centroid", True)
    assert "outside" not in text
    probability = Recipe.from_json(text).predict(cell.features, cell.subjects.covariates)["True"]
    assert (probability > 0.5).tolist() == NearestCentroid().fit(scale(x), classes).predict(scale(x)).tolist()
    edited = json.loads(text)
    edited["model"]["code_key"] = "another"
    with pytest.raises(Refusal, match="'nearest_centroid', whose code is not loaded or has been edited"):
        Recipe.from_json(json.dumps(edited)).predict(cell.features, cell.subjects.covariates)


def test_a_users_survival_model_takes_options(planted):
    def risks(**options):
        keys = {"models": f"{OUTSIDE}:mean_difference", "model_options": options}
        cell = make_cell(planted[0], CENTRES, time=planted[1], classes=planted[2], **keys)
        assert scores(evaluate_prediction(cell))["c_index"]["value"] > 0.6
        return Validator(cell).recipe().predict(cell.features, cell.subjects.covariates)

    pd.testing.assert_frame_equal(risks(shrink=0.5), risks() / 2)


@pytest.mark.parametrize(
    ("fit", "predict", "message"),
    [
        (lambda training: 1 / 0, None, r"failed \(ZeroDivisionError"),
        (lambda training: {"a": object()}, None, "cannot be stored as JSON"),
        (lambda training: {}, None, "needs a `predict`"),
        (lambda training: {}, lambda parameters, x: x, "must predict 2 finite numbers"),
    ],
)
def test_a_faulty_model_is_refused_by_name(planted, monkeypatch, fit, predict, message):
    monkeypatch.setitem(
        LEARNERS.registered, "mine", Learner(outcome="classification", fit=fit, predict=predict)
    )
    with pytest.raises(Refusal, match=f"the model 'mine'.*{message}"):
        list(evaluate_prediction(make_cell(planted[0], CENTRES, classes=planted[2], models="mine")))


def test_no_name_falls_through_to_another_model(planted):
    def cell(name):
        return make_cell(planted[0], CENTRES, time=planted[1], classes=planted[2], models=name)

    with pytest.raises(ValueError, match="unknown model 'cocks'"):
        cell("cocks")
    with pytest.raises(ValueError, match="'forest' is a classification model; use one of: cox, poisson"):
        cell("forest")
    with pytest.raises(StudyError, match="'nearest_centroid' is a classification model"):
        cell(f"{OUTSIDE}:nearest_centroid").setup.experiment.learners()


def test_a_registered_kind_is_found_by_its_name(planted, monkeypatch):
    class Grading(Classification):
        target: str = "grade"

    monkeypatch.setitem(KINDS.registered, "grading", Grading)
    experiment = make_cell(planted[0], CENTRES, classes=planted[2], kind="grading").setup.experiment
    assert (type(experiment), experiment.columns()) == (Grading, ("grade",))
    with pytest.raises(ValueError, match="did you mean 'grading'"):
        make_cell(planted[0], CENTRES, kind="gradng")
