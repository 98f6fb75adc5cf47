"""Principal components of standardised features."""

import numpy as np

from radlake.harmonize.rows import ROUNDING, Floats


def principal_axes(standardised: Floats) -> tuple[Floats, Floats]:
    """Return each component's share of the variance, largest first, and the axes as features × components."""
    wide = standardised.shape[0] < standardised.shape[1]
    squares, vectors = np.linalg.eigh(
        standardised @ standardised.T if wide else standardised.T @ standardised
    )
    real = squares > ROUNDING * squares[-1]
    squares, vectors = squares[real][::-1], vectors[:, real][:, ::-1]
    axes = standardised.T @ vectors / np.sqrt(squares) if wide else vectors
    return squares / squares.sum(), axes
