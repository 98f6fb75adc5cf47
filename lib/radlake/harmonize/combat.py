"""ComBat (Johnson et al. 2007) for one batch variable, and its extension to several in one fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from radlake.harmonize.bayes import FLAT_VARIANCE, Estimator
from radlake.harmonize.design import COLLINEAR
from radlake.harmonize.location_scale import LocationScale
from radlake.harmonize.registry import SMALLEST_BATCH, Method
from radlake.harmonize.rows import ROUNDING, Floats, Rows, missing_patterns
from radlake.harmonize.training import Training

SCALE_SWEEPS = 10
"""Rounds in which each of several batch variables refits its variances, given the others'."""


@dataclass(frozen=True, eq=False)
class Adjustment(LocationScale):
    """ComBat's estimates, and the variant that made them."""

    estimator: Estimator
    kind: Literal["combat"] = "combat"

    def enrol(self, values: Floats, rows: Rows) -> Self:
        """Estimate the rows' new levels against the stored α, β and σ.

        A feature that is observed in fewer than three of a level's rows becomes missing for that level.
        """
        wider = self.widened(rows.levels)
        gamma, delta = wider.gamma, wider.delta
        usable = self.sigma > 0
        standardised = (values - self.expected(rows)) / np.where(usable, self.sigma, 1.0)
        for variable, known in self.gamma.items():
            for level in range(len(known), len(gamma[variable])):
                own = rows.codes[variable] == level
                shifted = standardised[own] - sum(gamma[name][rows.codes[name][own]] for name in gamma)
                scale = np.prod([delta[name][rows.codes[name][own]] for name in delta], axis=0)
                sizes = np.isfinite(shifted).sum(axis=0).astype(np.float64)
                seen = usable & (sizes >= SMALLEST_BATCH)
                mean = np.nanmean(shifted[:, seen], axis=0)
                variance = np.nanvar((shifted[:, seen] - mean) / scale[:, seen], axis=0, ddof=1)
                location, delta2 = self.estimator.estimate(mean, variance, sizes[seen])
                gamma[variable][level, usable & ~seen] = np.nan
                gamma[variable][level, seen], delta[variable][level, seen] = location, np.sqrt(delta2)
        return wider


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
        """Estimate the batch effects. Each feature is fitted on the rows in which it is observed."""
        coefficients = self._solver @ values
        incomplete = np.flatnonzero(np.isnan(coefficients[0]))
        for known, own in missing_patterns(values, incomplete):
            coefficients[:, own] = np.linalg.pinv(self._design[known], COLLINEAR) @ values[:, own][known]
        squares = self._design @ coefficients
        np.square(np.subtract(values, squares, out=squares), out=squares)
        counts = np.repeat(self._cells.sum(axis=1, keepdims=True), values.shape[1], axis=1)
        counts[:, incomplete] -= self._cells @ np.isnan(values[:, incomplete])
        squares[:, incomplete] = np.nan_to_num(squares[:, incomplete])
        sizes = {variable: levels.T @ counts for variable, levels in self._cell_levels.items()}
        *blocks, beta = np.split(coefficients, np.cumsum([len(own) for own in sizes.values()]))
        means = dict(zip(sizes, blocks, strict=True))
        variances = self._variances(self._cells @ squares, sizes)

        centres = {name: self._anchor(name, means[name], sizes[name]) for name in sizes}
        spreads = {name: self._anchor(name, variances[name], sizes[name]) for name in sizes}
        sigma = np.sqrt(np.prod(list(spreads.values()), axis=0))
        usable = sigma > ROUNDING * np.abs(coefficients).max(axis=0)
        usable &= np.vstack(list(sizes.values())).min(axis=0) > 1
        gamma, delta = {}, {}
        for variable in sizes:
            mean = (means[variable] - centres[variable])[:, usable] / sigma[usable]
            variance = variances[variable][:, usable] / spreads[variable][usable]
            gamma[variable], delta[variable] = np.zeros_like(means[variable]), np.ones_like(means[variable])
            for level, size in enumerate(sizes[variable][:, usable]):
                if level != self._reference[variable]:
                    unbiased = variance[level] * size / (size - 1)
                    location, delta2 = self._estimator.estimate(mean[level], unbiased, size)
                    gamma[variable][level, usable], delta[variable][level, usable] = location, np.sqrt(delta2)
        alpha = np.sum(list(centres.values()), axis=0)
        return Adjustment(alpha, beta, np.where(usable, sigma, 0.0), gamma, delta, self._estimator)

    def _anchor(self, variable: str, by_level: Floats, sizes: Floats) -> Floats:
        """Return the reference level's row, or the rows' average weighted by size."""
        level = self._reference[variable]
        return np.asarray(
            (sizes * by_level).sum(axis=0) / sizes.sum(axis=0) if level is None else by_level[level]
        )

    def _variances(self, squares: Floats, sizes: Mapping[str, Floats]) -> dict[str, Floats]:
        """Split the residual variance of each combination of levels into one factor per variable."""
        factors = {variable: np.ones_like(own) for variable, own in sizes.items()}
        for _ in range(SCALE_SWEEPS if len(factors) > 1 else 1):
            for variable, own in sizes.items():
                scaled = squares
                for other in factors:
                    if other != variable:
                        floor = FLAT_VARIANCE * factors[other].max(axis=0) + np.finfo(np.float64).tiny
                        scaled = scaled / (self._cell_levels[other] @ np.maximum(factors[other], floor))
                factors[variable] = self._cell_levels[variable].T @ scaled / np.maximum(own, 1)
        return factors


def _reference_level(variable: str, rows: Rows, reference: str | None) -> int | None:
    if reference is None:
        return 0 if len(rows.levels[variable]) == 1 else None
    return rows.reference(variable, reference)


def fit_combat(training: Training) -> Training:
    """Add one ComBat step for all the training's batch variables."""
    training.require_separable(*training.variables)
    reference = training.settings.reference_batch
    model = ComBatModel(training.variables, training.rows, training.estimator, reference)
    return training.then(model.fit(training.values))


def _fit_on_scores(training: Training) -> Training:
    return fit_combat(training.on_normal_scores())


JOHNSON = (
    "Johnson WE, Li C, Rabinovic A. Adjusting batch effects in microarray expression data using empirical "
    "Bayes methods. Biostatistics 2007;8:118-127."
)


def combat_method(fit: Callable[[Training], Training], sentence: str, citation: str = JOHNSON) -> Method:
    """Declare a method that has a ComBat step. Version 2 fits features with missing cells."""
    return Method(fit, sentence, citation, version=2, empirical_bayes=True)


COMBAT = combat_method(fit_combat, "ComBat")
JOINT = combat_method(fit_combat, "a joint ComBat fit of all batch variables")
SCORES_COMBAT = combat_method(_fit_on_scores, "pooled normal scores followed by ComBat")
SCORES_JOINT = combat_method(_fit_on_scores, f"pooled normal scores followed by {JOINT.sentence}")
