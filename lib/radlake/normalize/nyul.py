"""Piecewise linear histogram matching (Nyúl et al., 2000), the PLHM of Campello et al. (2022)."""

import numpy as np
from numpy.typing import NDArray

from radlake.normalize.maps import Piecewise

FRACTIONS = np.array([1, 10, 20, 30, 40, 50, 60, 70, 80, 90, 99]) / 100
"""The quantiles that serve as landmarks."""


def learn(landmarks: NDArray[np.float64]) -> tuple[NDArray[np.float64], None]:
    """Average the reference scans' landmarks, given one scan a row on a common scale."""
    return landmarks.mean(axis=0), None


def match(landmarks: NDArray[np.float64], targets: NDArray[np.float64]) -> Piecewise:
    """Take a scan's landmarks to the standard's, continuing the end segments without clipping.

    Tied landmarks, which would make a segment vertical, become one landmark with their mean target.
    """
    distinct, group, counts = np.unique(landmarks, return_inverse=True, return_counts=True)
    tied = counts[counts > 1].sum()
    flag = f"{tied} of the {landmarks.size} landmarks are tied, and were merged" if tied else None
    return Piecewise(tuple(distinct), tuple(np.bincount(group, targets) / counts), flag=flag)
