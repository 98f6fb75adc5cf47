"""Horng et al.'s grouping by the feature that two Gaussians fit best."""

from dataclasses import dataclass

import numpy as np

from radlake.errors import Refusal
from radlake.harmonize.rows import Codes, Floats
from radlake.jit import kernel

GROUPS = ("lower", "upper")
SMALLEST_SHARE = 0.25
TOLERANCE = 1e-3
MOST_ITERATIONS = 100
ADDED_VARIANCE = 0.5e-6
"""The authors fit each feature as two equal columns and add 1e-6 to the diagonal, which is this in one."""


@kernel
def _two_means(ordered: Floats) -> Floats:
    """Mark the upper part of the best cut of sorted values: the start that k-means reaches at its best."""
    size, total = len(ordered), ordered.sum()
    best, cut, running = -1.0, 1, 0.0
    for below in range(1, size):
        running += ordered[below - 1]
        between = (running - total * below / size) ** 2 / (below * (size - below))
        if between > best:
            best, cut = between, below
    upper = np.ones(size)
    upper[:cut] = 0.0
    return upper


@kernel
def _maximise(values: Floats, upper: Floats, mixture: Floats) -> None:
    """Set each component's weight, mean and variance from the upper component's responsibilities."""
    for component in range(2):
        mass, total, squares = 1e-15, 0.0, 0.0
        for row in range(len(values)):
            share = upper[row] if component else 1 - upper[row]
            mass, total = mass + share, total + share * values[row]
        mean = total / mass
        for row in range(len(values)):
            squares += (upper[row] if component else 1 - upper[row]) * (values[row] - mean) ** 2
        mixture[component, 0], mixture[component, 1] = mass / len(values), mean
        mixture[component, 2] = squares / mass + ADDED_VARIANCE


@kernel
def _expect(values: Floats, upper: Floats, mixture: Floats) -> float:
    """Set the responsibilities, and return the mean log-likelihood up to a constant."""
    heights = np.log(mixture[:, 0]) - np.log(mixture[:, 2]) / 2
    total = 0.0
    for row in range(len(values)):
        low = heights[0] - (values[row] - mixture[0, 1]) ** 2 / (2 * mixture[0, 2])
        high = heights[1] - (values[row] - mixture[1, 1]) ** 2 / (2 * mixture[1, 2])
        odds = np.exp(-abs(high - low))
        upper[row] = (1.0 if high > low else odds) / (1 + odds)
        total += max(low, high) + np.log1p(odds)
    return total / len(values)


@kernel
def _fit_mixtures(ordered: Floats) -> tuple[Floats, Floats]:
    """Return each sorted feature's mixture and likelihood, which is −∞ when a group is too small."""
    mixtures, likelihoods = np.empty((len(ordered), 2, 3)), np.empty(len(ordered))
    for feature in range(len(ordered)):
        values, mixture = ordered[feature], mixtures[feature]
        upper, previous = _two_means(values), -np.inf
        _maximise(values, upper, mixture)
        for _ in range(MOST_ITERATIONS):
            current = _expect(values, upper, mixture)
            _maximise(values, upper, mixture)
            if abs(current - previous) < TOLERANCE:
                break
            previous = current
        likelihood = _expect(values, upper, mixture)
        balanced = SMALLEST_SHARE < (upper > 0.5).sum() / len(values) < 1 - SMALLEST_SHARE
        likelihoods[feature] = likelihood if balanced else -np.inf
    return mixtures, likelihoods


@dataclass(frozen=True, eq=False)
class Split:
    """The mixture that assigns any row to one of `GROUPS`.

    Attributes:
        feature: The position of the deciding feature.
        mixture: Two components × weight, mean and variance.
    """

    feature: int
    mixture: Floats

    @classmethod
    def fit(cls, values: Floats) -> "Split":
        """Pick the mixture of lowest AIC among those with over a quarter of the rows in each group.

        Only complete features compete, because the criterion compares mixtures of the same rows.
        """
        complete = np.flatnonzero(~np.isnan(values).any(axis=0))
        mixtures, likelihoods = np.empty((values.shape[1], 2, 3)), np.full(values.shape[1], -np.inf)
        mixtures[complete], likelihoods[complete] = _fit_mixtures(
            np.sort(np.ascontiguousarray(values.T[complete]))
        )
        best = int(np.argmax(np.nan_to_num(likelihoods, nan=-np.inf, neginf=-np.inf)))
        if not np.isfinite(likelihoods[best]):
            raise Refusal(
                "no complete feature splits the rows into two groups of more than a quarter each; use "
                "`opnested` without a mixture"
            )
        return cls(best, mixtures[best][np.argsort(mixtures[best, :, 1])])

    def assign(self, values: Floats) -> Codes:
        """Return each row's position in `GROUPS`. A row without the feature joins the larger group."""
        deciding = np.array(values[:, self.feature])
        upper = np.empty_like(deciding)
        _expect(deciding, upper, self.mixture)
        return (np.where(np.isnan(deciding), self.mixture[1, 0], upper) > 0.5).astype(np.intp)
