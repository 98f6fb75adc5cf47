"""Cox regression, with Breslow's rule for ties and an optional ridge penalty."""

import numpy as np

from radlake.models.learners import Learner, Training
from radlake.models.learners.convergence import diverged
from radlake.models.predictors import Linear


def fit(training: Training) -> Linear | None:
    """Return the log relative hazard; None if the likelihood has no maximum."""
    from radlake.models.cox import fit_cox

    found = fit_cox(training.x, training.time, training.event, penalty=training.experiment.penalty)
    if not found.converged or diverged(training.x, found.coefficients):
        return None
    return Linear(found.coefficients[None], np.zeros(1), "log")


LEARNER = Learner(
    outcome="survival",
    fit=fit,
    sentence="Cox regression was fitted with Breslow's rule for ties.",
    citation="Cox DR. Regression models and life-tables. J R Stat Soc B 1972;34:187-220.",
)
