"""The model behind ComBat and `shrinkage`, and the removal of its batch effects.

A feature is y = α + xβ + σ·(Σγ + Πδ·ε), with one γ and one δ from each batch variable.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from radlake.harmonize.rows import Codes, Floats, Rows
from radlake.jit import kernel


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
class LocationScale:
    """The model's estimates.

    Attributes:
        alpha: Each feature's mean, at the average of the protected covariates.
        beta: Design columns × features.
        sigma: Each feature's residual standard deviation; 0 for a feature that is left alone.
        gamma: For each batch variable, levels × features, in units of `sigma`. NaN makes a cell missing.
        delta: Likewise, the ratio of standard deviations.
    """

    alpha: Floats
    beta: Floats
    sigma: Floats
    gamma: dict[str, Floats]
    delta: dict[str, Floats]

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

    def widened(self, levels: Mapping[str, Sequence[str]]) -> Self:
        """Return a copy that also has each variable's new levels, without any effect."""
        gamma, delta = {}, {}
        for variable, known in self.gamma.items():
            padding = ((0, len(levels[variable]) - len(known)), (0, 0))
            gamma[variable] = np.pad(known, padding)
            delta[variable] = np.pad(self.delta[variable], padding, constant_values=1.0)
        return replace(self, gamma=gamma, delta=delta)
