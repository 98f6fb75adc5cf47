"""Histogram matching to one template scan (Campello et al., 2022).

Each histogram is held as about 200 quantiles, so that the map stays small. They crowd towards the ends,
where a quantile function is steepest.
"""

import numpy as np
from numpy.typing import NDArray

from radlake.normalize.maps import Piecewise

FRACTIONS = np.union1d((1 - np.cos(np.linspace(0, np.pi, 201))) / 2, [0.01, 0.99])
"""The quantiles that serve as landmarks."""


def learn(landmarks: NDArray[np.float64]) -> tuple[NDArray[np.float64], int]:
    """Choose the most typical reference scan as the template; return its landmarks and its row."""
    central = landmarks[:, (FRACTIONS >= 0.01) & (FRACTIONS <= 0.99)]
    template = int(np.abs(central - np.median(central, axis=0)).sum(axis=1).argmin())
    return landmarks[template], template


def match(landmarks: NDArray[np.float64], targets: NDArray[np.float64]) -> Piecewise:
    """Take each intensity to the template's intensity at the same cumulative fraction.

    Tied landmarks take the highest of their targets, and nothing goes beyond the template's range.
    """
    last_of_ties = np.append(np.diff(landmarks) > 0, True)
    return Piecewise(tuple(landmarks[last_of_ties]), tuple(targets[last_of_ties]), extrapolate=False)
