"""Tells whether a regression has found its maximum."""

import numpy as np

from radlake.models.arrays import Floats

DIVERGED = 20.0
"""A log hazard ratio this large per standard deviation means that the likelihood has no maximum."""


def diverged(x: Floats, coefficients: Floats) -> bool:
    """Tell whether any coefficient has run away."""
    return not (np.abs(coefficients) * x.std(axis=0) < DIVERGED).all()
