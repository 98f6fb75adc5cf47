"""ComBat for one batch variable, and its extension to several in one fit.

The model of a feature is y = α + xβ + σ·(Σγ + Πδ·ε), with one γ and one δ from each batch variable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from radlake.errors import Refusal, suggestion
from radlake.harmonize.batches import SMALLEST_BATCH
from radlake.harmonize.bayes import FLAT_VARIANCE, Estimator
from radlake.harmonize.design import COLLINEAR
from radlake.harmonize.rows import ROUNDING, Codes, Floats, Rows
from radlake.jit import kernel

SCALE_SWEEPS = 10
"""Rounds in which each of several batch variables refits its variances, given the others'."""


@kernel
def _adjust(
    values: Floats, design: Floats, alpha: Floats, beta: Floats, levels: Codes, shifts: Floats, gains: Floats
) -> Floats:
    """Adjust row by row, so that no row's rounding depends on others and a neutral batch is untouched."""
    adjusted = np.empty_like(values)
    width = values.shape[1]
    residual, shift, gain = np.empty(width), np.empty(width), np.empty(width)
    for row in range(values.shape[0]):
        for feature in range(width):
            residual[feature], shift[feature], gain[feature] = values[row, feature] - alpha[feature], 0.0, 1.0
        for term in range(design.shape[1]):
            covariate = design[row, term]
            for feature in range(width):
                residual[feature] -= covariate * beta[term, feature]
        for level in levels[row]:
            for feature in range(width):
                shift[feature] += shifts[level, feature]
                gain[feature] *= gains[level, feature]
        for feature in range(width):
            change = residual[feature] * (gain[feature] - 1.0) - shift[feature] * gain[feature]
            adjusted[row, feature] = values[row, feature] + change
    return adjusted


@dataclass(frozen=True, eq=False)
class Adjustment:
    """ComBat's estimates.

    Attributes:
        alpha: Each feature's mean, at the average of the protected covariates.
        beta: Design columns × features.
        sigma: Each feature's residual standard deviation; 0 for a feature that is left alone.
        gamma: For each batch variable, levels × features, in units of `sigma`.
        delta: Likewise, the ratio of standard deviations.
    """

    estimator: Estimator
    alpha: Floats
    beta: Floats
    sigma: Floats
    gamma: dict[str, Floats]
    delta: dict[str, Floats]
    kind: Literal["combat"] = "combat"

    def expected(self, rows: Rows) -> Floats:
        """Return α + xβ."""
        return self.alpha + rows.design @ self._slopes()

    def _slopes(self) -> Floats:
        return self.beta.reshape(-1, self.alpha.size)  # JSON does not keep the shape of an empty array.

    def apply(self, values: Floats, rows: Rows) -> Floats:
        """Remove the batch effects. Missing cells stay missing."""
        first = np.cumsum([0, *map(len, self.gamma.values())])
        levels = np.column_stack([rows.codes[variable] for variable in self.gamma]) + first[:-1]
        shifts = np.vstack(list(self.gamma.values())) * self.sigma
        gains = 1 / np.vstack(list(self.delta.values()))
        values, design = np.ascontiguousarray(values), np.ascontiguousarray(rows.design)
        return _adjust(values, design, self.alpha, self._slopes(), levels, shifts, gains)

    def enrol(self, values: Floats, rows: Rows) -> Self:
        """Estimate the rows' new levels against the stored α, β and σ.

        A feature that is observed in fewer than three of a level's rows becomes missing for that level.
        """
        gamma, delta = dict(self.gamma), dict(self.delta)
        for variable, known in self.gamma.items():
            padding = ((0, len(rows.levels[variable]) - len(known)), (0, 0))
            gamma[variable] = np.pad(known, padding)
            delta[variable] = np.pad(self.delta[variable], padding, constant_values=1.0)
        usable = self.sigma > 0
        standardised = (values - self.expected(rows)) / np.where(usable, self.sigma, 1.0)
        for variable, known in self.gamma.items():
            for level in range(len(known), len(gamma[variable])):
                own = rows.codes[variable] == level
                shifted = standardised[own] - sum(gamma[name][rows.codes[name][own]] for name in gamma)
                scale = np.prod([delta[name][rows.codes[name][own]] for name in delta], axis=0)
                seen = usable & (np.isfinite(shifted).sum(axis=0) >= SMALLEST_BATCH)
                mean = np.nanmean(shifted[:, seen], axis=0)
                variance = np.nanvar((shifted[:, seen] - mean) / scale[:, seen], axis=0, ddof=1)
                location, delta2 = self.estimator.estimate(mean, variance, int(own.sum()))
                gamma[variable][level, usable & ~seen] = np.nan
                gamma[variable][level, seen], delta[variable][level, seen] = location, np.sqrt(delta2)
        return replace(self, gamma=gamma, delta=delta)


class ComBatModel:
    """The regression on some batch variables and the protected covariates, ready for any feature array.

    Args:
        variables: One batch variable, for ComBat as published, or several to fit jointly.
        rows: The training rows.
        estimator: The ComBat variant.
        reference: The level, by batch variable, that the others are moved to. Without one they meet at their
            average. A variable's only level is its reference.
    """

    def __init__(
        self, variables: Sequence[str], rows: Rows, estimator: Estimator, reference: Mapping[str, str]
    ) -> None:
        self._estimator = estimator
        indicators = {variable: rows.indicators(variable) for variable in variables}
        self._sizes = {variable: columns.sum(axis=0) for variable, columns in indicators.items()}
        self._reference = {name: _reference_level(name, rows, reference.get(name)) for name in variables}
        self._design = np.hstack([*indicators.values(), rows.design])
        self._solver = np.linalg.pinv(self._design, COLLINEAR)
        cell = np.zeros(len(rows.design), dtype=np.intp)
        for variable in variables:
            codes = cell * len(rows.levels[variable]) + rows.codes[variable]
            _, first, cell = np.unique(codes, return_index=True, return_inverse=True)
        self._cells = (np.arange(len(first))[:, None] == cell).astype(np.float64)
        self._cell_levels = {variable: columns[first] for variable, columns in indicators.items()}

    def fit(self, values: Floats) -> Adjustment:
        """Estimate the batch effects of a complete feature array."""
        coefficients = self._solver @ values
        squares = self._design @ coefficients
        np.square(np.subtract(values, squares, out=squares), out=squares)
        *blocks, beta = np.split(coefficients, np.cumsum([len(sizes) for sizes in self._sizes.values()]))
        means = dict(zip(self._sizes, blocks, strict=True))
        magnitude = np.abs(coefficients).max(axis=0)
        variances = self._variances(self._cells @ squares)

        alpha = np.sum([self._anchor(name, means[name]) for name in means], axis=0)
        sigma = np.sqrt(np.prod([self._anchor(name, variances[name]) for name in means], axis=0))
        usable = sigma > ROUNDING * magnitude
        gamma, delta = {}, {}
        for variable, sizes in self._sizes.items():
            mean, variance = means[variable][:, usable], variances[variable][:, usable]
            mean = (mean - self._anchor(variable, mean)) / sigma[usable]
            variance = variance / self._anchor(variable, variance)
            gamma[variable], delta[variable] = np.zeros_like(means[variable]), np.ones_like(means[variable])
            for level, size in enumerate(sizes):
                if level != self._reference[variable]:
                    unbiased = variance[level] * size / (size - 1)
                    location, delta2 = self._estimator.estimate(mean[level], unbiased, int(size))
                    gamma[variable][level, usable], delta[variable][level, usable] = location, np.sqrt(delta2)
        return Adjustment(self._estimator, alpha, beta, np.where(usable, sigma, 0.0), gamma, delta)

    def _anchor(self, variable: str, by_level: Floats) -> Floats:
        """Return the reference level's row, or the rows' average weighted by size."""
        sizes, level = self._sizes[variable], self._reference[variable]
        return np.asarray(sizes @ by_level / sizes.sum() if level is None else by_level[level])

    def _variances(self, squares: Floats) -> dict[str, Floats]:
        """Split the residual variance of each combination of levels into one factor per variable."""
        factors = {name: np.ones((len(sizes), squares.shape[1])) for name, sizes in self._sizes.items()}
        for _ in range(SCALE_SWEEPS if len(factors) > 1 else 1):
            for variable, sizes in self._sizes.items():
                scaled = squares
                for other in factors:
                    if other != variable:
                        floor = FLAT_VARIANCE * factors[other].max(axis=0) + np.finfo(np.float64).tiny
                        scaled = scaled / (self._cell_levels[other] @ np.maximum(factors[other], floor))
                factors[variable] = self._cell_levels[variable].T @ scaled / sizes[:, None]
        return factors


def _reference_level(variable: str, rows: Rows, reference: str | None) -> int | None:
    levels = rows.levels[variable]
    if reference is None:
        return 0 if len(levels) == 1 else None
    if reference not in levels:
        raise Refusal(
            f"the reference batch '{reference}' is not a level of {variable} in the training rows; "
            + suggestion(reference, levels)
        )
    return levels.index(reference)
