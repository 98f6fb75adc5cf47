"""Fitted models as plain arrays. Predicting needs NumPy only."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from radlake.models.arrays import Floats, Ints

_AS_LIST = PlainSerializer(lambda array: array.tolist())
StoredFloats = Annotated[Floats, PlainValidator(lambda values: np.array(values, np.float64)), _AS_LIST]
StoredInts = Annotated[Ints, PlainValidator(lambda values: np.array(values, np.int64)), _AS_LIST]


@dataclass(frozen=True)
class Linear:
    """A Cox, Poisson or logistic model.

    Attributes:
        coefficients: Outputs by predictors. Survival models have one output, logistic ones one per class.
        intercepts: One per output.
        link: `log` gives the log relative hazard or log event rate; `softmax` gives class probabilities.
    """

    coefficients: StoredFloats
    intercepts: StoredFloats
    link: Literal["log", "softmax"]

    def predict(self, x: Floats) -> Floats:
        """Return rows by outputs."""
        eta = x @ self.coefficients.T + self.intercepts
        if self.link == "log":
            return eta
        odds = np.exp(eta - eta.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Forest:
    """A classification forest, the nodes of all its trees in one list.

    Attributes:
        roots: Each tree's first node.
        feature: The predictor that a node splits; negative at a leaf.
        threshold: Rows at or under it go to the left child.
        left: The left child, which the right one follows; a leaf names itself.
        probabilities: Nodes by classes.
        importances: Each predictor's share of the fall in Gini impurity.
    """

    roots: StoredInts
    feature: StoredInts
    threshold: StoredFloats
    left: StoredInts
    probabilities: StoredFloats
    importances: StoredFloats

    def predict(self, x: Floats) -> Floats:
        """Return class probabilities, rows by classes."""
        nodes = np.repeat(self.roots, len(x))
        rows = np.tile(np.arange(len(x)), len(self.roots))
        moving = np.flatnonzero(self.feature[nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            nodes[moving] = at = self.left[at] + (x[rows[moving], self.feature[at]] > self.threshold[at])
            moving = moving[self.feature[at] >= 0]
        votes = self.probabilities[nodes].reshape(len(self.roots), len(x), self.probabilities.shape[1])
        return np.asarray(votes.mean(axis=0))


Model = Linear | Forest
