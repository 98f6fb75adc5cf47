"""Standardised features, and their principal components."""

import numpy as np

from radlake.harmonize.rows import ROUNDING, Codes, Floats


def moments(values: Floats) -> tuple[Codes, Floats, Floats]:
    """Return the columns that vary, with their means and standard deviations. Missing cells are left out."""
    missing = np.isnan(values)
    counts = np.maximum(len(values) - missing.sum(axis=0), 1) if missing.any() else len(values)
    deviations = values.copy()
    deviations[missing] = 0.0
    means = deviations.sum(axis=0) / counts
    deviations -= means
    deviations[missing] = 0.0
    scales = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / counts)
    columns = np.flatnonzero((scales > ROUNDING * np.abs(means)) & np.isfinite(scales))
    return columns, means[columns], scales[columns]


def standardised(values: Floats, columns: Codes, means: Floats, scales: Floats) -> Floats:
    """Return the z-scores of some columns, with zero for a missing cell."""
    scores = values.take(columns, axis=1)
    scores -= means
    scores /= scales
    scores[np.isnan(scores)] = 0.0
    return scores


def principal_axes(scores: Floats, most: int | None = None) -> tuple[Floats, Floats]:
    """Return each component's share of the variance, largest first, and the axes as features × components."""
    wide = scores.shape[0] < scores.shape[1]
    squares, vectors = np.linalg.eigh(scores @ scores.T if wide else scores.T @ scores)
    real = squares > ROUNDING * squares[-1]
    squares, vectors = squares[real][::-1], vectors[:, real][:, ::-1][:, :most]
    axes = scores.T @ vectors / np.sqrt(squares[:most]) if wide else vectors
    return squares[:most] / squares.sum(), axes
