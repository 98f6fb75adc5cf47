"""Logistic regression with a ridge penalty; multinomial for more than two classes."""

import warnings

import numpy as np

from radlake.models.learners import Learner, Training
from radlake.models.predictors import TINY, Linear


def fit(training: Training) -> Linear | None:
    """Return class probabilities; None if the fit does not converge."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    regression = LogisticRegression(C=1 / max(training.experiment.penalty, TINY), max_iter=1_000)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        regression.fit(training.x, training.classes)
    if any(issubclass(warning.category, ConvergenceWarning) for warning in caught):
        return None
    coefficients = np.zeros((training.n_classes, training.x.shape[1]))
    intercepts = np.full(training.n_classes, np.log(TINY))
    # With two classes scikit-learn gives one row, that of the second against the first.
    fitted = regression.classes_[-len(regression.coef_) :]
    intercepts[regression.classes_] = 0.0
    coefficients[fitted], intercepts[fitted] = regression.coef_, regression.intercept_
    return Linear(coefficients, intercepts, "softmax")


LEARNER = Learner(
    outcome="classification", fit=fit, sentence="Logistic regression was fitted with a ridge penalty."
)
