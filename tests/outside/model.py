"""Models as a user would write them, in one file outside radlake."""

import numpy as np

from radlake.models.learners import Learner


def fit_shrunken(training):
    """Weigh each predictor by its mean difference between the rows with and without an early event."""
    early = training.event & (training.time <= np.median(training.time))
    weights = training.x[early].mean(axis=0) - training.x[~early].mean(axis=0)
    return {"weights": weights * training.experiment.model_options.get("shrink", 1.0)}


def fit_centroids(training):
    return [training.x[training.classes == code].mean(axis=0) for code in range(training.n_classes)]


def nearness(centroids, x):
    odds = np.exp(-np.square(x[:, None] - np.array(centroids)).mean(axis=2))
    return odds / odds.sum(axis=1, keepdims=True)


mean_difference = Learner(
    outcome="survival",
    fit=fit_shrunken,
    predict=lambda parameters, x: x @ np.array(parameters["weights"]),
    sentence="Each predictor was weighted by its mean difference between early deaths and the rest.",
    restrained=True,
)
nearest_centroid = Learner(
    outcome="classification",
    fit=fit_centroids,
    predict=nearness,
    sentence="Patients were classed by the nearest centroid.",
)
