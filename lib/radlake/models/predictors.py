"""Fitted models as plain arrays. Predicting needs NumPy only."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import JsonValue, PlainSerializer, PlainValidator

from radlake.errors import Refusal
from radlake.models.arrays import Floats, Ints
from radlake.models.learners import learner_with_code

TINY = 1e-12
"""Stands for a probability or a penalty of zero, whose logarithm or inverse is needed."""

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


@dataclass(frozen=True)
class Custom:
    """A user's model: its parameters, and the label and hash of the code that reads them."""

    label: str
    code_key: str
    n_outputs: int
    parameters: JsonValue

    def predict(self, x: Floats) -> Floats:
        """Return rows by outputs.

        Raises:
            Refusal: The code is not at hand, fails, or gives something other than the outputs.
        """
        predict = learner_with_code(self.label, self.code_key).predict
        if predict is None:
            raise Refusal(f"the model '{self.label}' returns its own parameters, so it needs a `predict`")
        try:
            values = np.asarray(predict(self.parameters, x), np.float64)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
            raise Refusal(f"the model '{self.label}' failed ({problem}); mend its predict") from error
        if values.ndim == 1:
            values = np.column_stack([1 - values, values] if self.n_outputs == 2 else [values])
        if values.shape != (len(x), self.n_outputs) or not np.isfinite(values).all():
            raise Refusal(
                f"the model '{self.label}' must predict {self.n_outputs} finite numbers for each of {len(x)} "
                f"rows, but gave the shape {values.shape} or a NaN; mend its predict"
            )
        return values


Model = Linear | Forest | Custom
