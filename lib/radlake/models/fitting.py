"""Fits one model to predictors. A fit that has nothing to go on, or fails, predicts the same for everyone."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from radlake.errors import Refusal
from radlake.models.arrays import Floats, Ints
from radlake.models.cells import CellData
from radlake.models.learners import LEARNERS, Learner, Training
from radlake.models.predictors import TINY, Custom, Forest, Linear, Model

EMPTY = "empty signature"
FAILED = "failed fit"


@dataclass(frozen=True)
class Learned:
    """A model, and `EMPTY` or `FAILED` if it is the constant one."""

    model: Model
    note: str | None = None


def learn(label: str, cell: CellData, rows: Ints, x: Floats, rng: np.random.Generator) -> Learned:
    """Fit one of the experiment's models to the predictors `x` of some rows.

    Raises:
        Refusal: There are more features than the events can support, or a user's model is at fault.
    """
    experiment, subjects = cell.setup.experiment, cell.subjects
    name = experiment.model_addresses()[label]
    learner, timed = LEARNERS.find(name), len(subjects.time) > 0
    time, classes = subjects.time[rows] if timed else subjects.time, subjects.classes[rows]
    training = Training(x, classes, len(subjects.labels), time, subjects.people[rows], experiment, rng)
    if cell.blocks and not learner.restrained:
        experiment.require_support(x.shape[1], subjects.count(rows[training.event]))
    model = None
    if x.size and (training.event.any() if timed else len(np.unique(classes)) > 1):
        model = learner.fit(training) if name in LEARNERS.built_in else _fit_own(label, name, training)
    if learner.selects and isinstance(model, Linear) and not model.coefficients.any():
        return Learned(model, EMPTY)
    return Learned(model) if model else Learned(_constant(learner, training), FAILED if x.size else EMPTY)


def _constant(learner: Learner, training: Training) -> Linear:
    n_predictors = training.x.shape[1]
    if len(training.time):
        rate = max(training.event.sum(), TINY) / training.time.sum() if learner.predicts_rate else 1.0
        return Linear(np.zeros((1, n_predictors)), np.log([rate]), "log")
    shares = np.bincount(training.classes, minlength=training.n_classes) / len(training.classes)
    return Linear(np.zeros((len(shares), n_predictors)), np.log(np.maximum(shares, TINY)), "softmax")


def _fit_own(label: str, name: str, training: Training) -> Model | None:
    """Run a user's code. Its parameters pass through JSON here, so folds score what would be stored."""
    try:
        fitted = LEARNERS.find(name).fit(training)
        if fitted is None or isinstance(fitted, Linear | Forest):
            return fitted
        parameters = json.loads(json.dumps(fitted, default=_plain, allow_nan=False))
    except Exception as error:
        raise Refusal(
            f"the model '{label}' failed ({type(error).__name__}: {error}); mend its fit"
        ) from error
    n_outputs = 1 if len(training.time) else training.n_classes
    return Custom(label, str(LEARNERS.version(name)), n_outputs, parameters)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be stored as JSON")
