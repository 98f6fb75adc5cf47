"""Harmonization that moves a batch only as far as its rows give evidence for.

Batch effects are fitted as random effects whose variance may be zero. So a batch of any size can take part,
and sampling noise is left where it is.

1. Each feature is mapped to *normal scores*, by one increasing map for the pooled training rows. **The output
   is in these scores, not in the feature's units.**
2. Batch shifts are fitted as random effects, beside the protected covariates. Their variance is estimated by
   marginal likelihood: first along the 12 leading principal directions, so that correlated features count
   once, then in what those leave of each feature, and last in any single feature that still differs plainly.
3. The batches' spreads are fitted in the same way, from the absolute residuals.

Normal scores break ties by a draw from the study's `seed` and the row's key: `scan_id` in a lake, the index
label in Python. A scan gets the same values wherever it is scored under the same key.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from radlake.harmonize.location_scale import LocationScale
from radlake.harmonize.random_effects import NEGLIGIBLE, fit_random_effects
from radlake.harmonize.registry import SMALLEST_BATCH, Method
from radlake.harmonize.rows import Floats, Rows
from radlake.harmonize.training import Training

DIRECTIONS = 12
"""The principal directions along which shifts are fitted first. Spreads gain nothing from them."""

MEAN_DEVIATION = np.sqrt(2 / np.pi)
"""The mean absolute value of a standard normal."""

LEAST_SPREAD = 0.2
"""No batch is stretched more than fivefold for one batch variable."""


@dataclass(frozen=True, eq=False)
class ShrunkenAdjustment(LocationScale):
    """The estimates of `shrinkage`.

    Attributes:
        mean_only: Whether spreads are left alone.
    """

    mean_only: bool
    kind: Literal["shrinkage"] = "shrinkage"

    @classmethod
    def fit(cls, scores: Floats, rows: Rows, *, mean_only: bool) -> Self:
        """Estimate every batch variable's effects on normal scores, of which some may be missing."""
        levels = {variable: rows.indicators(variable) for variable in rows.codes}
        fixed = np.column_stack([np.ones(len(scores)), rows.design])
        slopes, shifts, deviations = _fit_shifts(scores, fixed, levels)
        typical = np.nanmean(deviations, axis=0) if np.isnan(deviations).any() else deviations.mean(axis=0)
        typical[typical < NEGLIGIBLE] = 1.0
        deviations /= typical
        overall, delta = _fit_spreads(deviations, fixed[:, :1], levels, mean_only=mean_only)
        sigma = typical * overall / MEAN_DEVIATION
        gamma = {variable: shift / sigma for variable, shift in shifts.items()}
        return cls(slopes[0], slopes[1:], sigma, gamma, delta, mean_only)

    def towards(self, variable: str, level: int) -> Self:
        """Move the other levels to this one, which then stays as it is."""
        gamma, delta = self.gamma[variable], self.delta[variable]
        shifts = self.gamma | {variable: gamma - gamma[level]}
        return replace(
            self,
            alpha=self.alpha + self.sigma * gamma[level],
            sigma=self.sigma * delta[level],
            gamma={name: shift / delta[level] for name, shift in shifts.items()},
            delta=self.delta | {variable: delta / delta[level]},
        )

    def enrol(self, values: Floats, rows: Rows) -> Self:
        """Estimate the rows' new levels against the stored α, β and σ.

        The variance of the effects is learned afresh from these rows, because a new centre may differ far
        more than the training centres did. One or two rows cannot show it, so their level is not moved.
        """
        wider = self.widened(rows.levels)
        new = {name: rows.indicators(name)[:, len(known) :] for name, known in self.gamma.items()}
        new = {name: own * (own.sum(axis=0) >= SMALLEST_BATCH) for name, own in new.items() if own.size}
        own = np.hstack([np.zeros((len(values), 0)), *new.values()]).any(axis=1)
        if not own.any():
            return wider
        levels, no_terms = {name: columns[own] for name, columns in new.items()}, np.empty((own.sum(), 0))
        shift = sum(wider.gamma[name][rows.codes[name][own]] for name in self.gamma)
        spread = np.prod([wider.delta[name][rows.codes[name][own]] for name in self.delta], axis=0)
        standardised = ((values - self.expected(rows)) / self.sigma)[own] - shift
        _, shifts, deviations = _fit_shifts(standardised, no_terms, levels)
        deviations /= spread * MEAN_DEVIATION
        _, spreads = _fit_spreads(deviations, no_terms, levels, mean_only=self.mean_only)
        for name in levels:
            first = len(self.gamma[name])
            wider.gamma[name][first:], wider.delta[name][first:] = shifts[name], spreads[name]
        return wider


def _fit_shifts(
    values: Floats, fixed: Floats, levels: Mapping[str, Floats]
) -> tuple[Floats, dict[str, Floats], Floats]:
    """Return the fixed effects, each variable's shifts, and the absolute residuals.

    A level with rows but no value of a feature gets no shift for it, so its later values count as missing.
    """
    slopes, shifts = fit_random_effects(values, fixed, list(levels.values()), directions=DIRECTIONS)
    deviations = np.hstack([fixed, *levels.values()]) @ np.vstack([slopes, *shifts])
    np.abs(np.subtract(values, deviations, out=deviations), out=deviations)
    if (missing := np.isnan(values)).any():
        for shift, own in zip(shifts, levels.values(), strict=True):
            shift[own.T @ missing >= own.sum(axis=0).clip(min=1)[:, None]] = np.nan
    return slopes, dict(zip(levels, shifts, strict=True)), deviations


def _fit_spreads(
    deviations: Floats, fixed: Floats, levels: Mapping[str, Floats], *, mean_only: bool
) -> tuple[Floats, dict[str, Floats]]:
    """Fit absolute residuals that average about one, as in Levene's test.

    Returns:
        Their overall size, and each level's ratio to it.
    """
    width = deviations.shape[1]
    # The shift of a level of one or two rows takes up most of their residuals.
    telling = ~np.any([own @ (own.sum(axis=0) < SMALLEST_BATCH) for own in levels.values()], axis=0)
    if mean_only or not telling.any():
        return np.ones(width), {name: np.ones((own.shape[1], width)) for name, own in levels.items()}
    indicators = [own[telling] for own in levels.values()]
    mean, effects = fit_random_effects(deviations[telling] - 1, fixed[telling], indicators, directions=0)
    overall = np.maximum(1 + mean.sum(axis=0), LEAST_SPREAD)
    ratios = [np.maximum(1 + effect / overall, LEAST_SPREAD) for effect in effects]
    return overall, dict(zip(levels, ratios, strict=True))


def _fit(training: Training) -> Training:
    training.require_separable(*training.variables)
    scored, settings, rows = training.on_normal_scores(), training.settings, training.rows
    adjustment = ShrunkenAdjustment.fit(scored.values, rows, mean_only=settings.mean_only)
    for variable, level in settings.reference_batch.items():
        adjustment = adjustment.towards(variable, rows.reference(variable, level))
    return scored.then(adjustment)


SHRINKAGE = Method(
    _fit,
    "a random-effects model of pooled normal scores, in which batch shifts and scales are shrunk by "
    "variances estimated by marginal likelihood",
    smallest_batch=1,
)
