"""Campello et al.'s harmonization: a quantile transform of each batch, alone or before ComBat."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from radlake.harmonize.combat import combat_method, fit_combat
from radlake.harmonize.quantiles import map_through, quantiles_of, sorted_by_feature
from radlake.harmonize.registry import Method
from radlake.harmonize.rows import Floats, Rows
from radlake.harmonize.training import Training

BATCH_KNOTS = 20
BATCH_TAIL = 1e-7
"""The probability given to a batch's extremes, which puts them at ±5.2."""


@dataclass(frozen=True, eq=False)
class BatchQuantileMaps:
    """Campello et al.'s transform: each batch's own 20 quantiles are mapped to those of a normal.

    Attributes:
        knots: For each level, features × quantiles.
    """

    variable: str
    knots: tuple[Floats, ...] = ()
    kind: Literal["quantile"] = "quantile"

    def enrol(self, values: Floats, rows: Rows) -> Self:
        """Learn the maps of the rows' new levels. On an empty instance this is the fit."""
        knots = list(self.knots)
        for level in range(len(knots), len(rows.levels[self.variable])):
            own = values[rows.codes[self.variable] == level]
            knots.append(quantiles_of(sorted_by_feature(own), np.linspace(0, 1, min(BATCH_KNOTS, len(own)))))
        return replace(self, knots=tuple(knots))

    def apply(self, values: Floats, rows: Rows) -> Floats:
        """Map each row with its batch's quantiles."""
        probability = np.empty_like(values)
        for level, knots in enumerate(self.knots):
            own = rows.codes[self.variable] == level
            probability[own] = map_through(values[own], knots, np.linspace(0, 1, knots.shape[1]))
        return np.asarray(ndtri(np.clip(probability, BATCH_TAIL, 1 - BATCH_TAIL)))


def _fit(training: Training) -> Training:
    return training.then(BatchQuantileMaps(training.variables[0]).enrol(training.values, training.rows))


_CAMPELLO = (
    "Campello VM, Martín-Isla C, Izquierdo C, et al. Minimising multi-centre radiomics variability through "
    "image normalisation: a pilot study. Sci Rep 2022;12:12532."
)
QUANTILE = Method(_fit, "a per-batch quantile transform", _CAMPELLO, version=2, protects=False)
QUANTILE_COMBAT = combat_method(
    lambda training: fit_combat(_fit(training)), f"{QUANTILE.sentence} followed by ComBat", _CAMPELLO
)
