"""Poisson regression of the event indicator, with the logarithm of follow-up as its offset."""

import numpy as np

from radlake.models.learners import Learner, Training
from radlake.models.learners.convergence import converges, diverged
from radlake.models.predictors import Linear


def fit(training: Training) -> Linear | None:
    """Return the log event rate; None if the fit does not converge."""
    from sklearn.linear_model import PoissonRegressor

    x, time = training.x, training.time
    exposure, alpha = time / time.mean(), max(training.experiment.penalty, 1e-9) / len(x)
    regressor = PoissonRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-8)
    converged = converges(regressor, x, training.event / exposure, sample_weight=exposure)
    if not converged or diverged(x, regressor.coef_):
        return None
    return Linear(regressor.coef_[None], np.array([regressor.intercept_ - np.log(time.mean())]), "log")


LEARNER = Learner(
    outcome="survival",
    fit=fit,
    predicts_rate=True,
    sentence="Poisson regression modelled the event indicator, with log follow-up as its offset.",
)
