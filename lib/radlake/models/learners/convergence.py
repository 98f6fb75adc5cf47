"""Tells whether a regression has found its maximum."""

import warnings
from typing import Any

import numpy as np

from radlake.models.arrays import Floats, Ints

DIVERGED = 20.0
"""A log hazard ratio this large per standard deviation means that the likelihood has no maximum."""


def diverged(x: Floats, coefficients: Floats) -> bool:
    """Tell whether any coefficient has run away."""
    return not (np.abs(coefficients) * x.std(axis=0) < DIVERGED).all()


def converges(estimator: Any, x: Floats, y: Floats | Ints, **options: Floats) -> bool:
    """Fit one of scikit-learn's estimators, and tell whether it converged."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        estimator.fit(x, y, **options)
    return not any(issubclass(warning.category, ConvergenceWarning) for warning in caught)
