"""A random forest classifier."""

from radlake.models.learners import Learner, Training
from radlake.models.predictors import Forest


def fit(training: Training) -> Forest:
    """Grow the experiment's number of `trees`."""
    from radlake.models.forests import fit_forest

    trees, rng = training.experiment.trees, training.rng
    return fit_forest(training.x, training.classes, n_classes=training.n_classes, trees=trees, rng=rng)


LEARNER = Learner(
    outcome="classification",
    fit=fit,
    sentence="A random forest of unpruned Gini trees tried the square root of the predictors at each split.",
    citation="Breiman L. Random forests. Mach Learn 2001;45:5-32.",
)
