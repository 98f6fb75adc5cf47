"""Fits one model to predictors. A fit that has nothing to go on, or fails, predicts the same for everyone."""

import warnings
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from radlake.errors import Refusal
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cells import Cell
from radlake.models.cox import fit_cox
from radlake.models.forests import fit_forest
from radlake.models.options import Classification, Survival
from radlake.models.predictors import Linear, Model

EMPTY = "empty signature"
FAILED = "failed fit"
DIVERGED = 20.0
"""A log hazard ratio this large per standard deviation means that the likelihood has no maximum."""
TINY = 1e-12


@dataclass(frozen=True)
class Learned:
    """A model, and `EMPTY` or `FAILED` if it is the constant one."""

    model: Model
    note: str | None = None


def learn(name: str, cell: Cell, rows: Ints, x: Floats, rng: np.random.Generator) -> Learned:
    """Fit the model called `name` to the predictors `x` of some rows.

    Raises:
        Refusal: There are more features than the events can support, and nothing to restrain them.
    """
    experiment, subjects = cell.setup.experiment, cell.subjects
    if isinstance(experiment, Survival):
        time, event = subjects.time[rows], subjects.event[rows]
        if cell.blocks:
            _require_events(experiment, x.shape[1], subjects.count(rows[event]))
        rate = np.log([max(event.sum(), TINY) / time.sum()]) if name == "poisson" else np.zeros(1)
        constant = Linear(np.zeros((1, x.shape[1])), rate, "log")
        fit = fit_poisson if name == "poisson" else _fit_cox
        model: Model | None = fit(x, time, event, experiment.penalty) if x.size and event.any() else None
    else:
        shares = np.bincount(subjects.classes[rows], minlength=len(subjects.labels)) / len(rows)
        constant = Linear(np.zeros((len(shares), x.shape[1])), np.log(np.maximum(shares, TINY)), "softmax")
        model = _classifier(name, cell, rows, x, rng) if x.size and shares.max() < 1 else None
    return Learned(model) if model else Learned(constant, FAILED if x.size else EMPTY)


def fit_poisson(x: Floats, time: Floats, event: Flags, penalty: float) -> Linear | None:
    """Regress the event indicator with log time as its offset; None if that does not converge."""
    from sklearn.linear_model import PoissonRegressor

    exposure = time / time.mean()
    regressor = PoissonRegressor(alpha=max(penalty, 1e-9) / len(x), solver="newton-cholesky", tol=1e-8)
    if not _converges(regressor, x, event / exposure, sample_weight=exposure) or _diverged(
        x, regressor.coef_
    ):
        return None
    return Linear(regressor.coef_[None], np.array([regressor.intercept_ - np.log(time.mean())]), "log")


def _require_events(experiment: Survival, n_predictors: int, n_events: int) -> None:
    restrained = experiment.penalty or experiment.predictors.pca or experiment.predictors.selection
    if not restrained and n_predictors * experiment.events_per_predictor > n_events:
        raise Refusal(
            f"{n_predictors} predictors are more than {n_events} training events can support; set "
            "predictors.pca, predictors.selection or a penalty"
        )


def _fit_cox(x: Floats, time: Floats, event: Flags, penalty: float) -> Linear | None:
    fit = fit_cox(x, time, event, penalty=penalty)
    if not fit.converged or _diverged(x, fit.coefficients):
        return None
    return Linear(fit.coefficients[None], np.zeros(1), "log")


def _diverged(x: Floats, coefficients: Floats) -> bool:
    return not (np.abs(coefficients) * x.std(axis=0) < DIVERGED).all()


def _classifier(name: str, cell: Cell, rows: Ints, x: Floats, rng: np.random.Generator) -> Model | None:
    experiment = cast(Classification, cell.setup.experiment)
    classes, n_classes = cell.subjects.classes[rows], len(cell.subjects.labels)
    if name == "forest":
        return fit_forest(x, classes, n_classes=n_classes, trees=experiment.trees, rng=rng)
    from sklearn.linear_model import LogisticRegression

    regression = LogisticRegression(C=1 / max(experiment.penalty, TINY), max_iter=1_000)
    if not _converges(regression, x, classes):
        return None
    coefficients, intercepts = np.zeros((n_classes, x.shape[1])), np.full(n_classes, np.log(TINY))
    # With two classes scikit-learn gives one row, that of the second against the first.
    fitted = regression.classes_[-len(regression.coef_) :]
    intercepts[regression.classes_] = 0.0
    coefficients[fitted], intercepts[fitted] = regression.coef_, regression.intercept_
    return Linear(coefficients, intercepts, "softmax")


def _converges(estimator: Any, x: Floats, y: Floats | Ints, **options: Floats) -> bool:
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(x, y, **options)
    return not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
