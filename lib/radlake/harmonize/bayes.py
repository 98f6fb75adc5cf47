"""ComBat's empirical Bayes step (Johnson et al. 2007), from the sufficient statistics of one batch."""

from dataclasses import dataclass

import numpy as np

from radlake.harmonize.options import EmpiricalBayes
from radlake.harmonize.rows import Floats

TOLERANCE = 1e-4
MOST_ITERATIONS = 1000
FLAT_VARIANCE = 1e-10
"""A standardised variance below this means that the feature is constant in the batch."""

FEATURES_AT_ONCE = 256


@dataclass(frozen=True)
class Estimator:
    """How a batch's location and scale are estimated from its standardised rows."""

    empirical_bayes: EmpiricalBayes = "parametric"
    mean_only: bool = False

    def estimate(self, mean: Floats, variance: Floats, size: Floats) -> tuple[Floats, Floats]:
        """Return γ* and δ*² for each feature. Priors pool across the features, so one alone is not shrunk.

        Args:
            mean: The batch's mean of each standardised feature.
            variance: Its variance, with `size` − 1 in the denominator.
            size: The number of the batch's rows in which each feature is observed.
        """
        squares = variance * (size - 1)
        scale = np.where(self.mean_only | (variance < FLAT_VARIANCE), 1.0, variance)
        if self.empirical_bayes == "none" or mean.size < 2:
            return mean, scale
        if self.empirical_bayes == "non-parametric":
            return _weighted_by_likelihood(mean, scale, squares, size)
        if self.mean_only:
            # The reference implementations shrink as if the batch held one row.
            prior_variance = mean.var(ddof=1)
            return (prior_variance * mean + mean.mean()) / (prior_variance + 1), scale
        return _conjugate(mean, scale, squares, size)


def _conjugate(mean: Floats, scale: Floats, squares: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Alternate the posterior means under a normal and an inverse gamma prior."""
    prior_mean, weight = mean.mean(), size * mean.var(ddof=1)
    m, s2 = scale.mean(), scale.var(ddof=1)
    gamma, delta2 = mean, scale
    for _ in range(MOST_ITERATIONS):
        new_gamma = (weight * mean + delta2 * prior_mean) / (weight + delta2)
        half_squares = (squares + size * (mean - new_gamma) ** 2) / 2
        # The usual quotient times s², so that equal variances (s² = 0) need no special case.
        new_delta2 = ((m + half_squares) * s2 + m**3) / ((size / 2 + 1) * s2 + m**2)
        # As in sva and neuroCombat, a negative γ never delays the stop.
        moving = (gamma > 0) & (np.abs(new_gamma - gamma) > TOLERANCE * gamma)
        settled = not moving.any() and (np.abs(new_delta2 - delta2) <= TOLERANCE * delta2).all()
        gamma, delta2 = new_gamma, new_delta2
        if settled:
            break
    return gamma, delta2


def _weighted_by_likelihood(
    mean: Floats, scale: Floats, squares: Floats, size: Floats
) -> tuple[Floats, Floats]:
    """Average the other features' estimates, weighted by how well each explains this feature's rows."""
    gamma, delta2 = np.empty_like(mean), np.empty_like(mean)
    for start in range(0, mean.size, FEATURES_AT_ONCE):
        own = np.arange(start, min(start + FEATURES_AT_ONCE, mean.size))
        deviation = squares[own, None] + size[own, None] * (mean[own, None] - mean) ** 2
        log_weight = -(size[own, None] * np.log(scale) + deviation / scale) / 2
        log_weight[own - start, own] = -np.inf
        weight = np.exp(log_weight - log_weight.max(axis=1, keepdims=True))
        weight /= weight.sum(axis=1, keepdims=True)
        gamma[own], delta2[own] = weight @ mean, weight @ scale
    return gamma, delta2
