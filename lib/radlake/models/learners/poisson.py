"""Poisson regression of the event indicator, with the logarithm of follow-up as its offset."""

import numpy as np

from radlake.models.learners import Learner, Training
from radlake.models.learners.convergence import diverged
from radlake.models.predictors import Linear

MOST_STEPS = 100
TOLERANCE = 1e-12
"""Newton's method stops when the next step would gain less log-likelihood than this."""
LEAST_PENALTY = 1e-9
"""Lets duplicated predictors share their coefficient."""


def fit(training: Training) -> Linear | None:
    """Return the log event rate, by Newton's method with step halving; None if that does not converge."""
    design, event = np.column_stack([training.x, np.ones(len(training.x))]), training.event
    ridge = np.append(np.full(training.x.shape[1], max(training.experiment.penalty, LEAST_PENALTY)), 0.0)
    beta, step, best = np.zeros(len(ridge)), np.zeros(len(ridge)), -np.inf
    beta[-1] = np.log(event.sum() / training.time.sum())
    for _ in range(MOST_STEPS):
        with np.errstate(over="ignore"):
            expected = training.time * np.exp(log_rate := design @ beta)
        objective = log_rate @ event - expected.sum() - ridge @ beta**2 / 2
        if not objective >= best - TOLERANCE:
            step /= 2
            beta -= step
            continue
        gradient, information = (event - expected) @ design - ridge * beta, design.T * expected @ design
        best, step = objective, np.linalg.lstsq(information + np.diag(ridge), gradient)[0]
        beta += step
        if gradient @ step / 2 < TOLERANCE:
            return None if diverged(training.x, beta[:-1]) else Linear(beta[None, :-1], beta[-1:], "log")
    return None


LEARNER = Learner(
    outcome="survival",
    fit=fit,
    predicts_rate=True,
    sentence="Poisson regression modelled the event indicator, with log follow-up as its offset.",
)
