"""Elastic-net Cox and logistic regression, which choose their own features.

The penalty is tuned within whatever rows the model is trained on, so in every fold anew: five inner folds
that keep a person's scans together try a falling path of penalties, and the least deviance wins. `l1_ratio`
is the lasso's share of the penalty. Clinical variables are penalised like features.
"""

import numpy as np

from radlake.errors import Refusal
from radlake.models.learners import Learner, Training
from radlake.models.learners.convergence import diverged
from radlake.models.predictors import Linear

_TUNED = "with an elastic-net penalty, tuned by five-fold cross-validated deviance within each training set."


def fit(training: Training) -> Linear | None:
    """Return the log relative hazard, or the probabilities of two classes; None if the fit runs away."""
    from radlake.models.lasso import Lasso, tune_penalty

    if training.n_classes > 2:
        raise Refusal(f"the elastic net takes two classes, not {training.n_classes}; use `logistic`")
    problem = Lasso.of(training.x, training.time, training.event, l1_ratio=training.experiment.l1_ratio)
    beta = problem.solve(tune_penalty(problem, training.people, training.rng))
    slopes = beta[: training.x.shape[1]]
    if diverged(training.x, slopes):
        return None
    if len(training.time):
        return Linear(slopes[None], np.zeros(1), "log")
    return Linear(np.stack([np.zeros(len(slopes)), slopes]), np.array([0.0, beta[-1]]), "softmax")


COX = Learner(
    outcome="survival",
    fit=fit,
    restrained=True,
    selects=True,
    sentence=f"Cox regression was fitted {_TUNED}",
    citation="Simon N et al. Regularization paths for Cox's proportional hazards model via coordinate "
    "descent. J Stat Softw 2011;39(5):1-13.",
)
LOGISTIC = Learner(
    outcome="classification",
    fit=fit,
    restrained=True,
    selects=True,
    sentence=f"Logistic regression was fitted {_TUNED}",
    citation="Friedman J et al. Regularization paths for generalized linear models via coordinate descent. "
    "J Stat Softw 2010;33(1):1-22.",
)
